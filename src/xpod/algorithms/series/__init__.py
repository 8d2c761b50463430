"""The maths of time series."""
