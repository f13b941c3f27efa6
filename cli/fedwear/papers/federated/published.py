"""The paper's figures: the mean and standard deviation of the absolute error in µm, on MATWI's sets 4, 9 and 13."""

TOTAL = "total"
ROWS = ("adhesion", "flank", "flank+adhesion", TOTAL)
TEST_TOOLS = ("set04", "set09", "set13")

_COLUMNS: dict[tuple[str, str], tuple[tuple[float, float | None] | None, ...]] = {
    # Table 1
    ("sensor", "centralized"): ((58.36, 55.74), (11.36, 12.04), (23.66, 18.37), (16.40, 22.24)),
    ("sensor", "federated"): ((70.75, 52.05), (12.50, 12.58), (22.96, 9.70), (17.90, 22.32)),
    ("sensor", "local:A"): ((56.26, 63.40), (13.67, 13.39), (30.27, 19.03), (19.21, 23.95)),
    ("sensor", "local:B"): ((57.62, 40.14), (27.56, 27.84), (49.45, 25.64), (33.28, 30.21)),
    ("sensor", "local:C"): ((62.33, 55.78), (16.63, 20.84), (62.52, 26.32), (27.58, 32.02)),
    # Table 2
    ("image", "centralized"): ((35.19, 40.43), (13.64, 11.20), (31.08, 21.42), (18.06, 18.42)),
    ("image", "federated"): ((26.73, 44.21), (14.05, 13.98), (36.00, 31.38), (18.73, 22.73)),
    ("image", "local:A"): ((39.17, 52.70), (28.15, 21.73), (34.58, 31.82), (29.97, 26.83)),
    ("image", "local:B"): ((36.39, 40.06), (31.43, 23.79), (53.61, 30.31), (35.68, 27.62)),
    ("image", "local:C"): ((39.60, 36.82), (40.65, 20.41), (108.62, 169.62), (52.69, 78.76)),
    # Section 3.2, whose text gives only these
    ("air cuts", "kept"): (None, (26.02, None), None, (26.24, None)),
    ("air cuts", "removed"): (None, (11.36, None), None, (16.40, None)),
}


def published(table: str, method: str) -> dict[str, tuple[float, float | None]]:
    """By wear type, and in total."""
    return {row: figures for row, figures in zip(ROWS, _COLUMNS.get((table, method), ()), strict=False) if figures}
