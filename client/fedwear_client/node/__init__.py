"""A site's machine: enrolling, approving a roster, and the process that dials the coordinator."""
