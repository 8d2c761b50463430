"""What a cell and a column mean, for tables, for series and for the commands."""
