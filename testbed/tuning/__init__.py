"""The search behind `testbed tune`. Nothing here bears on a certificate's guarantee."""
