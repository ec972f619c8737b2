"""qdup search"""

from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.errors import UserError

_SHOWN_CHARACTERS = 120


def run(args: Namespace, config: Config) -> Summary:
    if (args.input is None) != (args.output is None):
        raise UserError("--input and --output go together. The matches of one question are printed; see --json.")
    return _one(args, config) if args.input is None else _many(args, config)


def _one(args: Namespace, config: Config) -> Summary:
    from qdup_spark.matching.searcher import Searcher

    searcher = Searcher(args.index)
    found = searcher.search(args.question, args.top, config.corpus.within).to_dict("records")
    lines = [["score", "probability", "id", "cluster", "question"]]
    for match in found:
        said = searcher.manifest.boilerplate.strip(match["question"], (config.corpus.within or "").strip())
        own_id, text = (_printable(value)[:_SHOWN_CHARACTERS] for value in (match["id"], said))
        lines.append([f"{match['score']:.2f}", f"{match['probability']:.2f}", own_id, str(match["cluster_id"]), text])
    threshold = searcher.manifest.threshold
    if found:
        print_table(lines, right_aligned=(0, 1, 3))
        sure = sum(match["probability"] >= threshold for match in found)
        print(f"{sure or 'None'} of these would merge with it, at the index's threshold of {threshold}.")
    else:
        print("There is nothing to compare: the question is empty, or the index has no question in its scope.")
    return {"threshold": threshold, "matches": found}


def _printable(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def _many(args: Namespace, config: Config) -> Summary:
    from qdup_spark.cli.corpus import read_corpus
    from qdup_spark.cli.session import session_for
    from qdup_spark.io.corpus import stage_corpus
    from qdup_spark.io.csv_file import check_csv_output
    from qdup_spark.io.csv_output import write_csv
    from qdup_spark.matching.index import IndexManifest
    from qdup_spark.progress import Stopwatch
    from qdup_spark.retrieval.result import index_folder
    from qdup_spark.schema import SOURCE_ROW
    from qdup_spark.stages.search import RANK, find_matches, settings_for_queries
    from qdup_spark.storage import scratch_beside

    check_csv_output(args.output, [args.input])
    config = settings_for_queries(args.index, config, args.top)
    with scratch_beside(args.output) as scratch:
        staged = stage_corpus(args.input, config, scratch)
        indexed = IndexManifest.read(index_folder(args.index)).counts.questions
        rows = indexed + staged.table.rows * max(1, args.top // 10)
        with session_for(rows, config, args.verbose) as spark:
            corpus = read_corpus(spark, staged, config)
            matches = find_matches(args.index, corpus, config, args.top, Stopwatch(), args.output)
            write_csv(matches.withColumn("_qdup_rank", matches[RANK]), args.output, scratch, [SOURCE_ROW, "_qdup_rank"])
    print(f"Wrote the {args.top} best matches of each to {args.output}.")
    return {"output": args.output, "questions": corpus.count}
