"""The page and the REST API. The page only reads; its forms call the API."""
