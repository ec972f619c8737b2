"""Finds families by name: ours, and those that other packages declare."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from qdup_spark import schema
from qdup_spark.errors import UserError, unknown
from qdup_spark.features.family import Family

ENTRY_POINT_GROUP = "qdup_spark.families"
BUILT_IN = (
    "length", "token", "stem", "tfidf", "fuzzy", "wmd", "word_vector", "sentence", "wordnet", "place", "syntax", "graph"
)  # fmt: skip
_OURS = {name: f"qdup_spark.features.{name}:FAMILY" for name in BUILT_IN}


@cache
def available() -> dict[str, str]:
    """Each family's name, and the `module:attribute` that declares it."""
    theirs = entry_points(group=ENTRY_POINT_GROUP)
    return _OURS | {point.name: point.value for point in theirs if point.name not in _OURS}


def load_family(name: str) -> Family:
    """`name` is one of `available()`, or `module:attribute`."""
    if name not in BUILT_IN and ":" not in name and name not in available():
        raise unknown("family", name, available())
    place = _OURS[name] if name in _OURS else available().get(name, name)
    try:
        family = EntryPoint(name, place, ENTRY_POINT_GROUP).load()
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"The family '{name}' cannot be imported: {error}. Is its package installed?") from None
    if not isinstance(family, Family):
        raise UserError(f"'{place}' is not a qdup_spark.features.family.Family.")
    return family


def load_families(names: Iterable[str]) -> list[Family]:
    families = [load_family(name) for name in dict.fromkeys(names)]
    columns = Counter(column.lower() for family in families for column in family.columns)
    for column, count in columns.items():
        if count > 1 or column in schema.RESERVED:
            raise UserError(f"The feature name '{column}' is taken twice. Rename it in your family.")
        if not column.isidentifier():
            raise UserError(f"The feature name '{column}' may hold only letters, digits and underscores.")
    return families
