"""Held-out results on the Quora files: the default model beside its harder variants, then each learner on each set."""

from pathlib import Path

from common import parser, print_header, print_row, quora_files
from pyspark.sql import SparkSession

from qdup_spark import Config, FeatureTable, featurize, load_config
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL
from qdup_spark.serving.parts import GRAPH
from qdup_spark.spark import spark_session
from qdup_spark.storage import scratch_beside
from qdup_spark.training.fitting import Round, part_inputs
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.procedure import fit_model, prepare
from qdup_spark.training.splits import TEST, VALIDATION

# The published figures rest on question frequencies, so the graph's other columns are left out.
FREQUENCY_ONLY = "degree_*,kcore_*,pagerank_*,neighbour_*,triangles_*,common_neighbours,adamic_adar,component_*"
BASE = {"model.families": "graph,token,fuzzy", "model.drop": FREQUENCY_ONLY}
SETS: dict[str, dict[str, object]] = {
    "Weighted word vectors": BASE | {"model.extra": "vectors"},
    "Sparse TF-IDF": BASE | {"model.extra": "terms"},
    "Vector distances": BASE | {"model.families": "graph,token,fuzzy,wmd,word_vector"},
    "All default families": {},
}
LEARNERS = ("prior", "logistic", "svm", "random_forest", "xgboost", "embedding_net", "stack")


def quora_table(spark: SparkSession, data: Path, config: Config) -> FeatureTable:
    with scratch_beside("benchmark") as scratch:
        return featurize(
            read_pairs(spark, stage_inputs(list(map(str, quora_files(data))), config.input, scratch)), config
        )


def headline(name: str, table: FeatureTable, config: Config) -> None:
    evaluation = fit_model(table, config, Stopwatch()).evaluation
    cells = [
        f"{m['log_loss']:.4f} / {m['accuracy']:.1%} / {m['calibration_error']:.4f}" for m in evaluation.metrics.values()
    ]
    print_row([name, evaluation.sizes[TEST], *cells])


def graph_part_loss(table: FeatureTable, config: Config) -> float:
    """What `train` reports for the graph part, without fitting the other parts."""
    selection, data, (plan,) = prepare(table, config, Stopwatch())
    rows = Round.prepare(data, plan, selection, config, Stopwatch())
    predictors = {GRAPH: rows.fit(*part_inputs(selection, config)[GRAPH], config).predictor}
    part, held_out = (
        rows.calibrate(GRAPH, predictors[GRAPH], rows.predict(predictors, VALIDATION), config),
        rows.predict(predictors, TEST),
    )
    return log_loss(held_out[LABEL].to_numpy(), part.calibration.probabilities(held_out[f"margin_{GRAPH}"].to_numpy()))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--vectors", required=True, help="word vectors that owe nothing to Quora, for one row")
    options.add_argument("--sample", type=int, default=100_000, help="pairs for the grid of learners")
    options.add_argument("--learners", nargs="+", choices=LEARNERS, help="only these rows of the grid")
    args = options.parse_args()
    with spark_session(Config().spark) as spark:
        table = quora_table(spark, args.data, Config())
        if not args.learners:
            print_header(
                "Log loss / accuracy / calibration error", "Held out", "Text alone", "With the graph", "Graph alone"
            )
            headline("Default", table, Config())
            headline("Question-disjoint split", table, load_config(overrides={"split.kind": "question_disjoint"}))
            classic = load_config("classic", {"vectors.path": args.vectors})
            headline("No sentence encoder", quora_table(spark, args.data, classic), classic)
        print_header("Learner", *SETS)
        sample = table.sample(args.sample, seed=0)
        for kind in args.learners or LEARNERS:
            # The net always reads terms, and takes no extra set; a stack is the net with XGBoost on top.
            sets = [None if kind in LEARNERS[-2:] and "model.extra" in s else s for s in SETS.values()]
            configs = [None if s is None else load_config(overrides=s | {"model.kind": kind}) for s in sets]
            print_row([kind, *(graph_part_loss(sample, config) if config else "" for config in configs)])


if __name__ == "__main__":
    main()
