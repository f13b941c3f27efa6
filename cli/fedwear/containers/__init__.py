"""A whole federation in containers on one machine, for trying it out."""
