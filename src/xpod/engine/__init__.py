"""Runs model records over rows on any backend, and turns their scores into decisions."""
