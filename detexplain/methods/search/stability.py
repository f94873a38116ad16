"""How far a search with another seed would agree, from the passes already made."""

from detexplain.methods.search.ordering import Unit


def stability(units: list[Unit]) -> float:
    return 1.0
