"""Users' files as Polars frames of cells, and back. `xpod.columns` gives the cells a meaning."""
