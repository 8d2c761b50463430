"""Estimators with PyOD's contract: one thin class for each algorithm."""
