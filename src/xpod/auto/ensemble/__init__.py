"""What scores a table: the default model, or detectors that the user or PyOD has named."""
