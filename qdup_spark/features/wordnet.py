"""Words that WordNet relates across the pair: forms of one lemma, synonyms, hypernyms and antonyms.

The driver boils WordNet down to arrays of hashes once, so that executors and saved models need no NLTK.
"""

import tempfile
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, ratio
from qdup_spark.resources import Resource, cached_folder
from qdup_spark.text.encoder.source import file_stamps
from qdup_spark.text.ragged import VALUE_BITS, Ints, Ragged, offsets_of
from qdup_spark.text.tokens import Vocabulary

SENSES = 3  # Per lemma and part of speech, commonest first. Rare senses relate nearly anything.
_FORMAT = 1  # Raise it when the tables change, so that caches are rebuilt.
_FILE = "wordnet.npz"
_SYSTEM_COPY = Path("/usr/share/wordnet")
_PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
_RELATIONS = ("lemma", "synonym", "hypernym", "antonym")


class Lexicon:
    """A written form has entries, one for each part of speech, and an entry has hashes for each relation."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / _FILE) as arrays:
            self._forms = arrays["forms"]
            self._tables = {name: Ragged(arrays[name], arrays[f"{name}_offsets"]) for name in ("entry", *_RELATIONS)}

    def relations(self, hashes: Ints) -> dict[str, Ragged]:
        """For each relation, a row for each word; an empty one for a word that WordNet lacks."""
        places = np.searchsorted(self._forms, hashes).clip(max=len(self._forms) - 1)
        entries = self._tables["entry"].take(np.where(self._forms[places] == hashes, places, len(self._forms)))
        return {name: entries.expand(self._tables[name]) for name in _RELATIONS}


@contextmanager
def open_wordnet(source: Path) -> Iterator[Any]:
    """NLTK's reader on any copy of the database, although it expects its own."""
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class EnglishReader(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "") -> None:
            """Only other languages need this mapping, which is read from NLTK's own copy."""

    with tempfile.TemporaryDirectory() as copy:
        try:
            database = source if source.is_dir() else zipfile.Path(source, f"{source.stem}/")
            for part in _PARTS_OF_SPEECH.values():
                for name in (f"data.{part}", f"index.{part}", f"{part}.exc"):
                    Path(copy, name).write_bytes((database / name).read_bytes())
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(f"{source} is no WordNet database ({error}). Check `linguistics.wordnet`.") from None
        Path(copy, "lexnames").write_text("".join(f"{i} unused 0\n" for i in range(100)))  # Debian's copy has none.
        nltk.data.path.append(copy)  # NLTK reads only from the folders on this list.
        try:
            with warnings.catch_warnings(action="ignore"):  # It warns that there are no other languages.
                reader = EnglishReader(copy, None)
            yield reader
        finally:
            nltk.data.path.remove(copy)


def _written_forms(wordnet: Any, part: str) -> set[str]:
    """Every single word that NLTK's `morphy` can trace to a lemma: its rules run backwards, and its exceptions."""
    lemmas = set(wordnet.all_lemma_names(part))
    rules = wordnet.MORPHOLOGICAL_SUBSTITUTIONS[part]
    inflected = (
        lemma.removesuffix(base) + ending for lemma in lemmas for ending, base in rules if lemma.endswith(base)
    )
    with wordnet.open(f"{_PARTS_OF_SPEECH[part]}.exc") as exceptions:
        irregular = [line.split()[0] for line in exceptions]
    return {form for form in chain(lemmas, inflected, irregular) if form.isalnum()}


def _related(wordnet: Any, lemma: str, part: str) -> dict[str, list[str]]:
    """Each of the first three relations includes the one before it."""
    senses = wordnet.lemmas(lemma, part)[:SENSES]
    synsets = [sense.synset() for sense in senses]
    parents = [parent for synset in synsets for parent in synset.hypernyms() + synset.instance_hypernyms()]
    return {
        "lemma": [lemma],
        "synonym": [lemma, *(synset.name() for synset in synsets)],
        "hypernym": [lemma, *sorted({synset.name() for synset in synsets + parents})],
        "antonym": sorted({opposite.name().lower() for sense in senses for opposite in sense.antonyms()}),
    }


def _write(source: Path, folder: Path) -> None:
    entries: dict[tuple[str, str], int] = {}
    entries_of = defaultdict(list)
    with open_wordnet(source) as wordnet:
        for part in _PARTS_OF_SPEECH:
            for form in sorted(_written_forms(wordnet, part)):
                if lemma := wordnet.morphy(form, part):
                    entries_of[form].append(entries.setdefault((lemma, part), len(entries)))
        related = [_related(wordnet, *entry) for entry in entries]
    forms = Vocabulary(list(entries_of)).hashes
    order = np.argsort(forms, kind="stable")
    rows = [*entries_of.values(), []]  # The last row serves unknown words.
    by_form = Ragged(np.fromiter(chain.from_iterable(rows), np.int64), _offsets(rows))
    arrays: dict[str, Any] = {"forms": forms[order]}
    arrays["entry"], arrays["entry_offsets"] = by_form.take(np.append(order, len(order)))
    for name in _RELATIONS:
        names = [entry[name] for entry in related]
        arrays[name], arrays[f"{name}_offsets"] = Vocabulary(list(chain.from_iterable(names))).hashes, _offsets(names)
    np.savez_compressed(folder / _FILE, **arrays)


def _offsets(rows: list[list[Any]]) -> Ints:
    return offsets_of(np.array([len(row) for row in rows]))


def find_wordnet(config: Config) -> Path:
    get_data = "`python -m nltk.downloader wordnet` or `apt install wordnet-base`, or set `linguistics.wordnet`"
    try:
        import nltk
    except ImportError:
        raise UserError(
            f'The `wordnet` family needs an extra. In the clone, run `pip install ".[wordnet]"`. Then run {get_data}.'
        ) from None
    if config.linguistics.wordnet:
        return Path(config.linguistics.wordnet).expanduser()
    of_nltk = [Path(root, "corpora", name) for root in nltk.data.path for name in ("wordnet", "wordnet.zip")]
    for source in (*of_nltk, _SYSTEM_COPY):
        if source.exists():
            return source
    raise UserError(f"The `wordnet` family needs WordNet's data. Run {get_data}.")


def _fetch(config: Config) -> Path:
    source = find_wordnet(config)
    key = (_FORMAT, file_stamps(source, *source.glob("data.*"), *source.glob("index.*"), *source.glob("*.exc")))
    return cached_folder("wordnet", key, partial(_write, source))


WORDNET = Resource("wordnet", Lexicon, _fetch)


def _count_matches(words: Ragged, keys: Ragged, others: Ragged, other_keys: Ragged) -> Ints:
    """Per pair, how many of `words` have a key that one of `others` has."""

    def by_pair(rows: Ragged) -> Ints:
        return np.repeat(np.arange(len(rows.sizes)) << VALUE_BITS, rows.sizes) | rows.values

    is_hit = np.isin(by_pair(words.expand(keys)), by_pair(others.expand(other_keys)))
    return words.keep(keys.take(words.values).keep(is_hit).sizes > 0).sizes


def compute(batch: PairBatch) -> Columns:
    related = batch.resources[WORDNET].relations(batch.tokenized.vocabulary.hashes)
    bags = batch.tokenized.prefix_words.bags()
    left, right = bags.members.take(batch.left), bags.members.take(batch.right)
    shared, left_only, right_only = (part.members for part in bags.overlap(batch.left, batch.right))

    def both_ways(keys: Ragged, other_keys: Ragged, in_right: Ragged, in_left: Ragged) -> Ints:
        return _count_matches(left_only, keys, in_right, other_keys) + _count_matches(
            right_only, keys, in_left, other_keys
        )

    matched = {name: both_ways(related[name], related[name], right, left) for name in _RELATIONS[:3]}
    columns: dict[str, NDArray[Any]] = {
        **{
            f"{name}_share": ratio(2 * shared.sizes + count, left.sizes + right.sizes)
            for name, count in matched.items()
        },
        "distinct_synonym_share": ratio(matched["synonym"], left_only.sizes + right_only.sizes),
        "has_antonym": both_ways(related["antonym"], related["lemma"], right_only, left_only) > 0,
    }
    return {name: np.where((left.sizes > 0) & (right.sizes > 0), values, np.nan) for name, values in columns.items()}


FAMILY = Family(
    "wordnet",
    {
        "lemma_share": "Share of the words whose lemma the other question has",
        "synonym_share": "Share of the words that the other question has, or has a synonym of",
        "hypernym_share": "As `synonym_share`, also counting a direct hypernym, a hyponym or a shared hypernym",
        "distinct_synonym_share": "Share of the distinct words that the other question has a form or synonym of",
        "has_antonym": "1 if a distinct word of one question is the antonym of a distinct word of the other",
    },
    compute,
    needs=(WORDNET,),
)
