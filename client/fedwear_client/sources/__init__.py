"""Where a site's cuts come from, besides its folder and the API: so far, the watched folder."""
