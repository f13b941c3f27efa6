"""The wear models, how they are trained, and how they are stored."""
