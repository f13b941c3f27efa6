"""Public datasets, from their files as published to site folders."""
