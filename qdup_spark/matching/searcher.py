"""Answers "has this been asked?" inside one process, with no JVM."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError
from safetensors.numpy import load_file

from qdup_spark.errors import UserError
from qdup_spark.features.batch import Embeddings
from qdup_spark.matching.cells import EXACT_ROWS, nearest_cells, probe_count
from qdup_spark.matching.index import CENTRES, INDEX, QUESTIONS, SCORER_FOLDER, SEARCH_CANDIDATES, IndexManifest
from qdup_spark.matching.scorer import Scorer
from qdup_spark.matching.vectors import cosines
from qdup_spark.serving.examples import Matrix
from qdup_spark.serving.model import check_length
from qdup_spark.storage import Location, local_copy
from qdup_spark.text.ragged import Ints, Ragged, offsets_of

MATCH_COLUMNS = ["rank", "id", "question", "cluster_id", "score", "probability", "cosine"]
MOST_MATCHES = 1000


def check_top(top: int) -> None:
    if not 1 <= top <= MOST_MATCHES:
        raise UserError(f"--top must be from 1 to {MOST_MATCHES:,}, not {top}.")


class Searcher:
    """An index in memory, which takes about 600 bytes a question beside its text. Threads may share one."""

    def __init__(self, index: str | Location) -> None:
        """`index` is the output of `dedupe`, or its `index` folder."""
        folder = local_copy(index, inner=INDEX)
        self.manifest, self._scorer = IndexManifest.read(folder), Scorer(folder / SCORER_FOLDER)
        try:
            self._centres = load_file(folder / CENTRES)["centres"]
            self._vectors, table = _read_questions(folder / QUESTIONS, self.manifest.counts.questions, self._scorer)
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(f"The index {index} is not whole: {error}. Copy all of its folder.") from None
        self._columns = {name: table[name].combine_chunks() for name in ("id", "text", "question", "cluster_id")}
        self._is_spelled = table["spelled"].to_numpy()
        scopes = table["scope"].combine_chunks().dictionary_encode()
        self._scopes = {scope: place for place, scope in enumerate(scopes.dictionary.to_pylist())}
        # The rows by scope and then by cell, so that those of one scope's cell are a run.
        self._width = max(len(self._centres), 1)
        places = scopes.indices.to_numpy().astype(np.int64) * self._width + table["cell"].to_numpy()
        self._order = np.lexsort((table["key"].to_numpy(), places))
        self._places = places[self._order]
        vector, _ = self._scorer.vectors(["a"])  # Opens every file now, as a nightly run may replace them.
        self._scorer.evidence(["a"], ["a"], (vector, vector), cosines(vector, vector, np.zeros((1, 1), np.int64))[0])

    def search(self, question: str, top: int = 10, within: str | None = None) -> pd.DataFrame:
        """The likeliest duplicates, best first, as `MATCH_COLUMNS`. `within` is the value of the index's `--within`."""
        check_top(top)
        check_length([question])
        column = self.manifest.columns.within
        if (column is None) != (within is None):
            fix = f"Give the {column} to search in, with --within" if column else "Leave --within out"
            raise UserError(f"This index was made {f'within {column}' if column else 'without --within'}. {fix}.")
        name = "" if within is None else str(within).strip()
        text, scope = self.manifest.boilerplate.strip(question, name), self._scopes.get(name)
        if not text or scope is None:
            return pd.DataFrame(columns=MATCH_COLUMNS)
        vector, is_spelled = self._scorer.vectors([text])
        rows, found = self._nearest(vector, scope, top + SEARCH_CANDIDATES)
        if not len(rows):
            return pd.DataFrame(columns=MATCH_COLUMNS)
        texts = self._columns["text"].take(rows).to_pylist()
        sides = np.repeat(vector * ~is_spelled, len(rows), 0), self._vectors[rows] * ~self._is_spelled[rows, None]
        evidence = self._scorer.evidence([text] * len(rows), texts, sides, found)
        scores, probabilities = self.manifest.adjustment.apply(evidence, found)
        best = np.argsort(-scores, kind="stable")[:top]
        ids, given, clusters = (self._columns[n].take(rows[best]).to_pylist() for n in ("id", "question", "cluster_id"))
        shown = [original or texts[place] for original, place in zip(given, best, strict=True)]
        values = [np.arange(1, len(best) + 1), ids, shown, clusters, scores[best], probabilities[best], found[best]]
        return pd.DataFrame(dict(zip(MATCH_COLUMNS, values, strict=True)))

    def _nearest(self, vector: Embeddings, scope: int, count: int) -> tuple[Ints, Matrix]:
        bounds = np.searchsorted(self._places, scope * self._width + np.arange(self._width + 1))
        rows = self._order[bounds[0] : bounds[-1]]
        if len(rows) > EXACT_ROWS:
            cells = nearest_cells(self._centres, vector, probe_count(self._width))[0]
            rows = Ragged(rows, offsets_of(np.diff(bounds))).take(cells).values
        found = cosines(vector, self._vectors, rows[None])[0]
        best = np.argpartition(-found, min(count, len(found)) - 1)[:count] if len(found) else rows
        return rows[best], found[best]


def _read_questions(folder: Path, count: int, scorer: Scorer) -> tuple[Embeddings, pa.Table]:
    """The vectors are copied a batch at a time, so that they are never held twice."""
    vectors, rest, filled = np.empty((count, scorer.dimension), np.int8), [], 0
    for part in sorted(folder.glob("*.parquet")):
        with pq.ParquetFile(part) as file:
            rest.append(file.read([name for name in file.schema_arrow.names if name != "embedding"]))
            for batch in file.iter_batches(20_000, columns=["embedding"]):
                fixed = batch[0].cast(pa.binary(scorer.dimension))
                rows = np.frombuffer(fixed.buffers()[1], np.int8, len(batch) * scorer.dimension)
                vectors[filled : filled + len(batch)] = rows.reshape(len(batch), -1)
                filled += len(batch)
    if filled != count or not rest:
        raise ValueError(f"it holds {filled:,} of its {count:,} questions")
    table = pa.concat_tables(rest)
    large = [field.with_type(pa.large_string()) if field.type == pa.string() else field for field in table.schema]
    return vectors, table.cast(pa.schema(large))
