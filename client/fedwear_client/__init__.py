"""Everything that runs at a site."""
