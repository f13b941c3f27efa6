"""From a recording to what a model reads: faults, the active cut, windows and features."""
