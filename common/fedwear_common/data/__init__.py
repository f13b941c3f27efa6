"""The site folder: its tables, recordings and settings."""
