"""What a mistyped name may have meant."""

from collections.abc import Iterable


def near_names(wrong: str, known: Iterable[str]) -> list[str]:
    """Up to three that are spelled like it, or that hold it."""
    import difflib

    names = list(known)
    near = [*difflib.get_close_matches(wrong, names), *(name for name in names if wrong in name)]
    return [*dict.fromkeys(near)][:3]
