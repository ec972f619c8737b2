"""How the commands on a corpus start: a session that suits its size, and a line on what was read."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from qdup_spark.config import Config
from qdup_spark.io.corpus import Corpus, StagedCorpus
from qdup_spark.spark import spark_session
from qdup_spark.spark.overrides import SMALL_ROWS, SMALL_WORK, overriding


@contextmanager
def corpus_session(rows: int, config: Config, verbose: bool) -> Iterator[SparkSession]:
    with spark_session(config.spark, verbose) as spark, overriding(spark, SMALL_WORK if rows <= SMALL_ROWS else {}):
        yield spark


def read_corpus(spark: SparkSession, staged: StagedCorpus, config: Config) -> Corpus:
    corpus = staged.read(spark, config)
    columns = corpus.columns
    named = [f"{role} {name}" for role, name in (("identified by", columns.id), ("within", columns.within)) if name]
    print(f"{corpus.name}: {corpus.count:,} rows of {', '.join([' + '.join(columns.text), *named])}")
    if staged.set_aside:
        print(f"  Set {staged.set_aside:,} malformed rows aside in {config.input.bad_rows}.")
    return corpus
