"""Many entrants on many datasets and partitions, in one table each."""
