"""The logbook: all that the service was told, laid over the site folder, which is never written to."""
