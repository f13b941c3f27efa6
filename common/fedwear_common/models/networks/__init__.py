"""The neural networks and their training loop. They need the extra `fedwear[torch]`."""
