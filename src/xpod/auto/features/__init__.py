"""From the values that a schema reads to the numbers that detectors see."""
