"""Reads a corpus for a command, and says what was read."""

from pyspark.sql import SparkSession

from qdup_spark.cli.notes import print_unread
from qdup_spark.config import Config
from qdup_spark.io.corpus import Corpus, StagedCorpus


def read_corpus(spark: SparkSession, staged: StagedCorpus, config: Config) -> Corpus:
    corpus = staged.read(spark, config)
    columns = corpus.columns
    named = [f"{role} {name}" for role, name in (("identified by", columns.id), ("within", columns.within)) if name]
    print(f"{corpus.name}: {corpus.count:,} rows of {', '.join([' + '.join(columns.text), *named])}")
    print_unread(staged.table.title_rows, staged.set_aside, config)
    return corpus
