"""The options of every command. Nothing heavy is imported here, so that help is quick.

A command `name` is carried out by `run(args, config)` in `qdup_spark.cli.name`.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

SETTING = "setting:"  # An option whose `dest` starts with this is short for `--set`.


def _shortcut(parser: Any, flag: str, key: str, description: str, **options: Any) -> None:
    if "choices" not in options and options.get("action") != "store_const":
        options.setdefault("metavar", flag.lstrip("-").upper().replace("-", "_"))
    parser.add_argument(flag, dest=SETTING + key, help=description, **options)


def _input_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the input (usual headers need none of these)")
    for side, which in (("question1", "first"), ("question2", "second")):
        description = f"the {which} question's column, by name or position from 1; `a,b` joins several"
        _shortcut(group, f"--{side}", f"input.{side}", description, metavar="COLUMN")
    _shortcut(group, "--label", "input.label", "the label's column, or `none`", metavar="COLUMN")
    _shortcut(group, "--positive", "input.positive", "the label that means duplicate", metavar="VALUE")
    _table_options(group)


def _table_options(group: Any) -> None:
    _shortcut(group, "--header", "input.header", "the first row holds names", action="store_const", const="yes")
    _shortcut(group, "--no-header", "input.header", "the first row holds data", action="store_const", const="no")
    _shortcut(group, "--sheet", "input.sheet", "the sheet of a workbook")
    _shortcut(group, "--bad-rows", "input.bad_rows", "set malformed rows aside in this file", metavar="FILE")
    _shortcut(group, "--where", "input.where", "a SQL filter for table: inputs", metavar="SQL")


def _corpus_options(parser: ArgumentParser, within: str = "match only rows with the same value here") -> None:
    group = parser.add_argument_group("reading the input (usual headers need none of these)")
    _shortcut(group, "--text", "corpus.text", "by name or position from 1; `a,b` joins several", metavar="COLUMN")
    _shortcut(group, "--id", "corpus.id", "the column that identifies a row, or `none`", metavar="COLUMN")
    _shortcut(group, "--within", "corpus.within", within, metavar="COLUMN")
    _table_options(group)


def _sample_option(parser: ArgumentParser) -> None:
    parser.add_argument("--sample", type=int, metavar="N", help="a quick trial on N random rows of each input")


def _training_options(parser: ArgumentParser) -> None:
    _shortcut(parser, "--families", "model.families", "train on these families only", metavar="A,B")
    _shortcut(parser, "--drop", "model.drop", "leave out these families or columns; * is a wildcard", metavar="A,B")
    group = parser.add_argument_group("MLflow")
    _shortcut(group, "--experiment", "tracking.experiment", "the experiment (default: qdup)", metavar="NAME")
    _shortcut(group, "--run-name", "tracking.run_name", "the run's name", metavar="NAME")
    _shortcut(group, "--tag", "tracking.tags", "a tag; may repeat", action="append", metavar="KEY=VALUE")


def _register_option(parser: ArgumentParser) -> None:
    description = "register the model; it becomes @champion if it beats the current one"
    _shortcut(parser, "--register", "tracking.register_as", description, metavar="NAME")


def _scoring_options(parser: ArgumentParser) -> None:
    _shortcut(parser, "--part", "score.part", "the part of the model that scores", choices=("auto", "text", "graph"))
    _decision_options(parser)


def _decision_options(parser: ArgumentParser) -> None:
    _shortcut(parser, "--prior", "score.prior", "the share of duplicates among the scored pairs", metavar="SHARE")
    _shortcut(parser, "--threshold", "score.threshold", "override the model's decision threshold", metavar="P")


def _pairs_option(parser: Any, flag: str, what: str, required: bool = True) -> None:
    parser.add_argument(flag, action="append", required=required, metavar="PATH", help=f"{what}; may repeat")


def _features_option(parser: Any, required: bool = True) -> None:
    parser.add_argument("--features", required=required, metavar="FOLDER", help="a table from `qdup featurize`")


def _model_option(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a model folder, or an MLflow URI such as runs:/ID/model")


def _featurize(parser: ArgumentParser) -> None:
    _pairs_option(parser, "--input", "a file, folder or glob of question pairs")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="the Parquet feature table to write")
    parser.add_argument("--model", help="use this model's settings and fitted resources")
    _shortcut(parser, "--families", "families", "compute these families only", metavar="A,B")
    _sample_option(parser)
    _input_options(parser)


def _train(parser: ArgumentParser) -> None:
    _features_option(parser)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="the model to write, with report.html")
    _sample_option(parser)
    _register_option(parser)
    _training_options(parser)


def _score(parser: ArgumentParser) -> None:
    _model_option(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    _features_option(source, required=False)
    _pairs_option(source, "--input", "a file, folder or glob of question pairs", required=False)
    parser.add_argument("--output", required=True, metavar="FILE", help="the CSV file to write")
    _sample_option(parser)
    _scoring_options(parser)
    _input_options(parser)


def _pipeline(parser: ArgumentParser) -> None:
    _pairs_option(parser, "--train", "labelled pairs")
    _pairs_option(parser, "--test", "pairs to score, whose labels are never read", required=False)
    parser.add_argument("--output", required=True, metavar="RUN", help="gets features/, model/ and predictions.csv")
    _sample_option(parser)
    _scoring_options(parser)
    _register_option(parser)
    _training_options(parser)
    _input_options(parser)


def _profile(parser: ArgumentParser) -> None:
    _pairs_option(parser, "--input", "a file, folder or glob of question pairs")
    parser.add_argument("--scratch", metavar="FOLDER", help="on a cluster, a folder that the executors share")
    _sample_option(parser)
    _input_options(parser)


def _tune(parser: ArgumentParser) -> None:
    _features_option(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="the YAML settings to write, for --config")
    parser.add_argument("--minutes", type=float, default=10, help="the time budget (default: 10)")
    parser.add_argument("--trials", type=int, metavar="N", help="stop after N trials, if that comes first")
    _sample_option(parser)
    _training_options(parser)


def _blend(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    _pairs_option(source, "--predictions", "a file from `qdup score`", required=False)
    source.add_argument("--model", action="append", help="a model, to score --input with; may repeat")
    _pairs_option(parser, "--input", "with --model, the pairs to score", required=False)
    parser.add_argument("--output", required=True, metavar="FILE", help="the CSV file to write")
    parser.add_argument("--method", choices=("mean", "geometric", "rank"), default="mean", help="(default: mean)")
    parser.add_argument("--weights", metavar="A,B", help="one for each model (default: equal, or fitted)")
    _pairs_option(parser, "--fit", "labelled pairs, or with --predictions each model's predictions for them", False)
    parser.add_argument(
        "--unseen", action="store_true", help="no model was trained on the --fit pairs, so use them all"
    )
    _decision_options(parser)
    _input_options(parser)


def _dedupe(parser: ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help="a file, folder or glob of questions")
    parser.add_argument("--output", required=True, metavar="OUT", help="gets clusters, pairs, index and review.csv")
    parser.add_argument("--model", help="a model to rerank with (default: that of --previous, or none)")
    _shortcut(parser, "--favour", "dedupe.favour", "(default: precision)", choices=("precision", "recall"))
    _shortcut(parser, "--threshold", "dedupe.threshold", "the probability that a merge needs", metavar="P")
    parser.add_argument("--labels", action="append", metavar="FILE", help="a filled-in review.csv; may repeat")
    group = parser.add_argument_group("adding to an earlier run, by id")
    group.add_argument("--previous", metavar="OUT", help="that run's output, which may be --output too")
    group.add_argument("--full-export", action="store_true", help="the input has every row, so drop those it lacks")
    group.add_argument("--remove", metavar="PATH", help="a table of the ids of rows to drop")
    _corpus_options(parser)


def _search(parser: ArgumentParser) -> None:
    parser.add_argument("--index", required=True, metavar="OUT", help="the output of `qdup dedupe`")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("question", nargs="?", help="one question, which needs no JVM")
    source.add_argument("--input", metavar="PATH", help="a file, folder or glob of questions")
    parser.add_argument("--output", metavar="FILE", help="with --input, the CSV file to write")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="matches for each question (default: 10)")
    _corpus_options(parser, "for an index made with --within: one question's value, or the column of --input")


def _pairs(parser: ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help="a file, folder or glob of tickets")
    parser.add_argument("--duplicate-of", required=True, metavar="COLUMN", help="holds the id of the original")
    parser.add_argument("--output", default="pairs.csv", metavar="FILE", help="to write (default: pairs.csv)")
    _corpus_options(parser)


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="names or ids of runs (default: the latest)")
    _shortcut(parser, "--experiment", "tracking.experiment", "only this experiment (default: all)", metavar="NAME")
    parser.add_argument("--last", type=int, default=20, metavar="N", help="how many of the latest runs (default: 20)")


def _explain(parser: ArgumentParser) -> None:
    _model_option(parser)
    parser.add_argument("question1")
    parser.add_argument("question2")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many features to show (default: 10)")


def _reference(parser: ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the reference page")


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "pipeline": ("Featurize, train and score in one run.", _pipeline),
    "featurize": ("Compute the features of question pairs.", _featurize),
    "train": ("Train a model on a feature table, and log the run to MLflow.", _train),
    "score": ("Write the probability that each pair is a duplicate.", _score),
    "dedupe": ("Find the duplicates in a corpus, and index it.", _dedupe),
    "search": ("Find the questions in an index that ask the same as yours.", _search),
    "pairs": ("Turn a help desk's duplicate links into training pairs.", _pairs),
    "profile": ("Describe a file of pairs.", _profile),
    "tune": ("Search a learner's settings within a time budget.", _tune),
    "blend": ("Combine models or prediction files.", _blend),
    "compare": ("Show training runs side by side.", _compare),
    "explain": ("Show the features that decided one pair.", _explain),
    "features": ("List the feature families and their columns.", _reference),
    "settings": ("List the settings and their values.", _reference),
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="qdup", description="Finds duplicate questions, on Apache Spark.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (description, add_options) in _COMMANDS.items():
        command = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        add_options(command)
        group = command.add_argument_group("settings (see `qdup settings`)")
        group.add_argument("--config", metavar="FILE|PRESET", help="a YAML file, or default, classic, offline or full")
        group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may repeat")
        group.add_argument("--json", action="store_true", help="print a JSON summary, and all else to standard error")
        group.add_argument("--verbose", action="store_true", help="show Spark's log, and tracebacks")
    return parser
