"""What the commands on a corpus say of their input."""

from qdup_spark.config import Config
from qdup_spark.io.corpus import Corpus, StagedCorpus


def print_corpus(corpus: Corpus, staged: StagedCorpus, config: Config) -> None:
    columns = corpus.columns
    named = [f"{role} {name}" for role, name in (("identified by", columns.id), ("within", columns.within)) if name]
    print(f"{corpus.name}: {corpus.count:,} rows of {', '.join([' + '.join(columns.text), *named])}")
    if staged.set_aside:
        print(f"  Set {staged.set_aside:,} malformed rows aside in {config.input.bad_rows}.")
