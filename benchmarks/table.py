"""Markdown tables, row by row."""


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*titles: object) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
