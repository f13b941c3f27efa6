"""The site folder: reading it into a `Site`, and writing one."""
