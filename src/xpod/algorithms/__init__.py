"""What each detector means: a model record, how it is fitted and how it scores."""
