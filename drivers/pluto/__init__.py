"""The ADALM-Pluto, through pyadi-iio. Nothing here loads libiio until a unit is opened."""
