"""When a run that may stop early looks at its results, and how sure it must be to stop."""

FIRST_LOOK = 8
EARLY_LEVEL = 0.9995  # of the intervals at a look before the last
VERDICT_LEVEL = 0.975  # meaning and identifier share one 5% chance of a false verdict
VERDICT_LEVEL_WITH_LOOKS = 0.9775  # which pays for the looks


def looks(cap: int, first: int = FIRST_LOOK, factor: int = 2) -> list[int]:
    """8, 16, 32 and so on, and last the cap."""
    return [cap] if first >= cap else [first, *looks(cap, first * factor, factor)]
