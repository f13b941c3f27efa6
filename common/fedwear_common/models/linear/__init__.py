"""The linear members of the default model."""
