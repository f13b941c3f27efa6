"""From the wear of today to the end of a life: the two forecasters, and their validation."""
