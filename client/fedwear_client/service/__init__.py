"""The service at a site: what it is told, what it makes of that, and its page and REST API."""
