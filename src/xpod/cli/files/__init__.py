"""Users' files as Polars frames: first the cells as written, then the values that they spell."""
