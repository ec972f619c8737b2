"""Matches and spells column names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from qdup_spark.errors import UserError


def name_key(name: str) -> str:
    """What `Question 1`, `question_1` and ` QUESTION1` have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_column(names: Sequence[str], wanted: str, table: str) -> int | None:
    """The index of a column given by name, or else by position from 1."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    if wanted.isdecimal() and not exact:
        return int(wanted) - 1 if 1 <= int(wanted) <= len(names) else None
    found = exact or [index for index, name in enumerate(names) if name_key(name) == name_key(wanted) != ""]
    if len(found) > 1:
        positions = " and ".join(str(index + 1) for index in found)
        raise UserError(f"{table} has '{wanted}' at positions {positions}. Give the position of the one you mean.")
    return found[0] if found else None


def required_column(table: str, names: Sequence[str], wanted: str, option: str) -> int:
    index = find_column(names, wanted, table)
    if index is None:
        raise UserError(f"{table} has no column '{wanted}'. Give {option} one of: {listing(names)}.")
    return index


def fill_blanks(names: Iterable[str]) -> list[str]:
    return [name.strip() or f"column_{position}" for position, name in enumerate(names, 1)]


def distinct(names: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """Numbers the names that repeat or are taken. As in Spark, letter case makes no difference."""
    used = {name.lower() for name in taken}
    originals = {name.lower() for name in names}
    result = []
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in used or (number > 1 and candidate.lower() in originals):
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate.lower())
        result.append(candidate)
    return result


def listing(names: Sequence[str]) -> str:
    """Columns with their positions, for a message."""
    shown = [f"{position} '{name[:40]}'" for position, name in enumerate(names[:20], 1)]
    return ", ".join(shown) + (", ..." if len(names) > len(shown) else "")
