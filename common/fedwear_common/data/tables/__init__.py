"""Tables as people save them: CSV in any dialect, and Excel."""
