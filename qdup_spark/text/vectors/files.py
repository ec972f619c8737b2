"""Streams the words and vectors of the file formats in common use, which it tells apart by their content."""

import glob
import gzip
import json
import pickle
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, cast

import numpy as np

from qdup_spark.errors import UserError
from qdup_spark.resources import cache_root
from qdup_spark.text.parser import import_spacy, spacy_models
from qdup_spark.text.vectors.table import Entry

_FORMATS = "a word2vec, GloVe, fastText or gensim file (gzipped or not; unpack other archives) or a spaCy model folder"
_GZIP_START = b"\x1f\x8b"
_PICKLE_START = b"\x80"
_FASTTEXT_START = struct.pack("<i", 793712314)
_MAX_LINE = 1 << 20


def source_files(path: Path) -> list[Path]:
    """All the files that the vectors are read from."""
    if path.is_dir():
        return list(_spacy_vocabulary(path).iterdir())
    if not path.is_file():
        raise UserError(f"vectors.path: {path} does not exist. Give {_FORMATS}, on the driver's own disk.")
    return [path, *path.parent.glob(f"{glob.escape(path.name)}.*.np[yz]")]  # gensim keeps large arrays beside its file.


def read_vectors(path: Path) -> Iterator[Entry]:
    """One or more entries, in the file's order."""
    try:
        word = None
        for word, vector in _spacy(_spacy_vocabulary(path)) if path.is_dir() else _file(path):
            if not np.isfinite(vector).all():
                raise ValueError(f"the vector of '{word}' is not finite")
            yield word, vector
        if word is None:
            raise ValueError("it holds no vectors")
    except (ValueError, OSError, EOFError, struct.error, zlib.error, pickle.UnpicklingError) as error:
        raise UserError(f"vectors.path: cannot read {path}: {error}. Give {_FORMATS}.") from error


def _file(path: Path) -> Iterator[Entry]:
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if packed := _starts_with(file, _GZIP_START):
            file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
        if _starts_with(file, _PICKLE_START):
            yield from _gensim(path, packed)
        elif _starts_with(file, _FASTTEXT_START):
            if packed:  # Its matrix is read out of order, so it has to be mapped.
                plain = stack.enter_context(tempfile.TemporaryFile(dir=cache_root()))
                shutil.copyfileobj(file, plain)
                file = plain
            yield from _fasttext(file)
        else:
            yield from _word2vec_or_glove(file)


def _starts_with(file: IO[bytes], start: bytes) -> bool:
    found = file.read(len(start))
    file.seek(0)
    return found == start


def _word2vec_or_glove(file: IO[bytes]) -> Iterator[Entry]:
    first = file.readline(_MAX_LINE).removeprefix(b"\xef\xbb\xbf")
    fields = first.split()
    if len(fields) != 2 or not all(field.isdigit() for field in fields):  # GloVe has no header.
        yield from (_text_entry(line, len(fields) - 1) for line in chain([first], file) if line.strip())
        return
    count, dimension = map(int, fields)
    try:
        _text_entry(file.readline(_MAX_LINE), dimension)
        entries = (_text_entry(line, dimension) for line in file if line.strip())
    except ValueError:
        entries = (_binary_entry(file, dimension) for _ in range(count))
    file.seek(0)
    file.readline()
    for entry in entries:
        count -= 1
        yield entry
    if count > 0:
        raise ValueError(f"it ends {count} words early")


def _text_entry(line: bytes, dimension: int) -> Entry:
    word, *numbers = line.rstrip().rsplit(None, dimension)  # A few of GloVe's words hold spaces.
    if dimension < 1 or len(numbers) != dimension:
        raise ValueError(f"the line that starts {line[:30]!r} is not a word followed by a whole vector")
    return word.decode(errors="replace"), np.array(numbers, np.float32)


def _binary_entry(file: IO[bytes], dimension: int) -> Entry:
    word = _read_word(file, b" ").lstrip("\n")
    values = file.read(4 * dimension)
    if len(values) < 4 * dimension:
        raise ValueError("it ends early")
    return word, np.frombuffer(values, "<f4")


def _read_word(file: IO[bytes], end: bytes) -> str:
    return b"".join(takewhile(bool, iter(lambda: file.read(1), end))).decode(errors="replace")


def _fasttext(file: IO[bytes]) -> Iterator[Entry]:
    """Maps the matrix, where gensim's reader would hold it all: 7 GB for the published models."""
    from gensim.models.fasttext import ft_ngram_hashes

    def unpack(layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    file.seek(8)
    *_, buckets, shortest, longest, _, _ = unpack("<12id")
    entry_count, word_count, _, _, pruned = unpack("<3i2q")
    words = []
    for _ in range(entry_count):
        words.append(_read_word(file, b"\0"))
        unpack("<qb")
    quantised, *shape = unpack("<?2q")
    if quantised or pruned > 0:
        raise ValueError("it is a quantised fastText model")
    matrix = np.asarray(np.memmap(file, "<f4", "r", file.tell(), tuple(shape)))
    for row, word in enumerate(words[:word_count]):
        ngrams = ft_ngram_hashes(word, shortest, longest, buckets) if buckets else []
        yield word, matrix[[row, *(word_count + ngram for ngram in ngrams)]].mean(axis=0)


def _gensim(path: Path, packed: bool) -> Iterator[Entry]:
    from gensim.models import KeyedVectors

    try:
        model = KeyedVectors.load(str(path), mmap=None if packed else "r")
        vectors = getattr(model, "wv", model)
        return zip(map(str, vectors.index_to_key), vectors.vectors, strict=True)
    except (AttributeError, ImportError) as error:
        raise ValueError("it is a pickle, but not of gensim's word vectors") from error


def _spacy_vocabulary(folder: Path) -> Path:
    found = spacy_models(folder)
    if len(found) != 1:
        raise UserError(f"vectors.path: the folder {folder} holds {len(found)} spaCy models, not one. Give {_FORMATS}.")
    return found[0] / "vocab"


def _spacy(vocabulary: Path) -> Iterator[Entry]:
    spacy = import_spacy()
    import srsly

    rows = srsly.read_msgpack(vocabulary / "key2row")  # Most frequent first.
    # The file of strings leaves out spaCy's own symbols, some of which are words: "case", "number", "agent".
    strings = chain(json.loads((vocabulary / "strings.json").read_bytes()), spacy.symbols.IDS)
    words = {spacy.strings.get_string_id(word): word for word in strings}
    matrix = np.asarray(np.load(vocabulary / "vectors", mmap_mode="r" if rows else None))
    return ((words[key], matrix[row]) for key, row in rows.items() if key in words)
