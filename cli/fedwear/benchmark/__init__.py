"""Was federation worth it? Every method estimates the wear of tools that it never saw, under the same rules."""
