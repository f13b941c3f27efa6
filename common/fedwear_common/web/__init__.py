"""Charts, and the frame of every report: one HTML file that needs no network."""
