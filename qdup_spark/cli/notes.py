"""What the commands on pairs and those on a corpus both say."""

from qdup_spark.config import Config

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_HINT = f"  For other languages than English: --set sentence.model={_MULTILINGUAL}"


def print_unread(title_rows: int, set_aside: int, config: Config) -> None:
    if title_rows:
        print(f"  Passed over {title_rows} title rows above the header.")
    if set_aside:
        print(f"  Set {set_aside:,} malformed rows aside in {config.input.bad_rows}.")
