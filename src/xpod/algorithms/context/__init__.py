"""Each column predicted from the others, and how surprising each cell is there.

A surprise is in nats: about minus the log of the chance of a cell that is at least as odd.
Arrays have the shape (columns, rows), with the numbers before the categories.
"""
