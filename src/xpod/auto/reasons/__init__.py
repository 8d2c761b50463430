"""Say in the table's own terms what raised a row's score."""
