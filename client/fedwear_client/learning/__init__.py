"""Learning from few readings: which ones to use, where to start, and what to measure next."""
