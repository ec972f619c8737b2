"""What the data looks like: counts only, and no question text."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from qdup_spark.manifest import Record

LENGTH_BINS = (1, 20, 40, 60, 80, 100, 150, 300, 1000)
DEGREE_BINS = (1, 2, 3, 5, 10, 20, 50, 100)


class InputProfile(Record):
    name: str
    pairs: int
    labelled: int
    duplicates: int


class Distribution(Record):
    """Of a whole number, over the distinct questions."""

    bins: dict[str, int]
    """The questions in each range, by its name, such as `20–39`."""
    median: int
    most: int

    @classmethod
    def of(cls, counts: Mapping[int, int], starts: Sequence[int]) -> "Distribution":
        """`counts` holds the questions that have each value, and `starts` each bin's lowest value."""
        names = [f"{low}–{end - 1}" if end > low + 1 else str(low) for low, end in pairwise(starts)]
        names.append(f"{starts[-1]}+")
        bins, values = dict.fromkeys(names, 0), sorted(counts)
        for value in values:
            bins[names[bisect_right(starts, value) - 1]] += counts[value]
        so_far = zip(values, accumulate(counts[value] for value in values), strict=True)
        half = sum(bins.values()) / 2
        median = next((value for value, seen in so_far if seen >= half), 0)
        return cls(bins=bins, median=median, most=max(values, default=0))


class Profile(Record):
    """Texts are compared exactly, and a pair is the same in either order. Empty questions count only as empty."""

    inputs: list[InputProfile]
    questions: int
    """Distinct ones."""
    repeated_questions: int
    """Distinct questions that are in more than one row."""
    repeated_pairs: int
    """Rows beyond the first of their pair."""
    contradictory_pairs: int
    """Distinct pairs that are labelled both ways."""
    identical_pairs: int
    """Rows whose two questions are the same text."""
    empty_pairs: int
    """Rows with an empty question."""
    lengths: Distribution
    """In characters."""
    degrees: Distribution
    """The rows that a question is in."""

    @property
    def pairs(self) -> int:
        return sum(item.pairs for item in self.inputs)


def profile_lines(profile: Profile) -> list[str]:
    """For a terminal, below the lines that name the inputs."""
    counts = {
        "distinct questions": profile.questions,
        "questions in more than one pair": profile.repeated_questions,
        "repeats of an earlier pair": profile.repeated_pairs,
        "pairs labelled both ways": profile.contradictory_pairs,
        "pairs of the same text twice": profile.identical_pairs,
        "pairs with an empty question": profile.empty_pairs,
    }
    return [
        "",
        *(f"{count:>11,}  {name}" for name, count in counts.items()),
        *_histogram_lines("Characters in a question", profile.lengths),
        *_histogram_lines("Pairs that a question is in", profile.degrees),
    ]


def _histogram_lines(title: str, distribution: Distribution) -> list[str]:
    filled = {name: count for name, count in distribution.bins.items() if count}
    largest = max(filled.values(), default=0)
    return [
        "",
        f"{title}: median {distribution.median:,}, maximum {distribution.most:,}",
        *(f"{name:>11}  {count:>11,}  {'#' * round(40 * count / largest)}".rstrip() for name, count in filled.items()),
    ]
