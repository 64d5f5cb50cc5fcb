"""The steps of `testbed tune`: the values to search, their trials on air, and what is stored of them."""
