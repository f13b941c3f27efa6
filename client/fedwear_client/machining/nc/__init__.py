"""Fanuc-style milling programs: from text to moves, and from moves to what each tool does."""
