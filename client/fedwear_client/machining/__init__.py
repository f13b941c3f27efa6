"""What NC programs and vibration say about a cut."""
