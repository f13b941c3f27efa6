"""Charts, and the HTML frame of every report."""
