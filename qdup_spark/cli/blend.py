"""qdup blend"""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.table_summaries import print_inputs
from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.config.input import InputSettings
from qdup_spark.config.loading import with_overrides
from qdup_spark.errors import UserError
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.inputs import StagedInput, stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.io.prediction_file import PredictionFile
from qdup_spark.io.predictions import write_predictions
from qdup_spark.progress import Stopwatch, log
from qdup_spark.schema import LABEL, RANK_SCORE, SOURCE
from qdup_spark.serving.model import load_model
from qdup_spark.spark import spark_session
from qdup_spark.stages.blend import Blended, blend, check_fitting_labels, never_trained_on
from qdup_spark.stages.featurize import reserved_names
from qdup_spark.stages.score import score_pairs
from qdup_spark.storage import Location, scratch_beside
from qdup_spark.training.blending import Blend


def run(args: Namespace, config: Config) -> Summary:
    names, weights = args.model or args.predictions, _weights(args.weights)
    Blend.of(args.method, len(names), weights)  # So that a mistake costs no waiting.
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{repeated[0]} is given twice. Give it once, and a larger weight with --weights.")
    check_csv_output(args.output, [*(args.predictions or ()), *(args.input or ()), *(args.fit or ())])
    with scratch_beside(args.output) as scratch:
        blended = (_blend_models if args.model else _blend_files)(args, config, weights, scratch)
    _print_summary(blended, names, args.output)
    chosen = blended.blend
    return {
        "output": args.output,
        "method": chosen.method,
        "weights": dict(zip(names, chosen.weights, strict=True)),
        "threshold": chosen.threshold if chosen.gives_probabilities else None,
        "fit": blended.fit,
    }


def _weights(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(weight) for weight in text.split(",")]
    except ValueError:
        raise UserError(f"--weights takes numbers with commas between them, such as 2,1, not '{text}'.") from None


def _stage_fit(args: Namespace, config: Config, scratch: Location) -> list[StagedInput]:
    # Or it would overwrite the rows that --input set aside.
    strict = config.input.model_copy(update={"bad_rows": None})
    return stage_inputs(args.fit, strict, scratch) if args.fit else []


def _blend_files(args: Namespace, config: Config, weights: list[float] | None, scratch: Location) -> Blended:
    if args.input:
        raise UserError("--input goes with --model. Prediction files hold their own rows, so leave it out.")
    if args.fit and len(args.fit) != len(args.predictions):
        raise UserError(
            "Give --fit once for each --predictions, in order: that model's predictions for labelled pairs."
        )
    files = {path: PredictionFile.stage(path, config.input, scratch) for path in args.predictions}
    staged = _stage_fit(args, config, scratch)
    if staged and not args.unseen:
        log.warning(
            "Files do not tell which pairs a model was trained on. Fit on none of those, or the weights mislead."
        )
    with spark_session(config.spark, args.verbose) as spark:
        labelled = {item.path: read_pairs(spark, [item]).rows.drop(SOURCE) for item in staged}
        return _write_blend(spark, files, labelled, args, config, weights, scratch)


def _blend_models(args: Namespace, config: Config, weights: list[float] | None, scratch: Location) -> Blended:
    if not args.input:
        raise UserError("--model needs --input, the pairs to score.")
    models = {name: load_model(name) for name in args.model}
    reserved = {name for model in models.values() for name in reserved_names(model.manifest.definition.config())}
    staged = stage_inputs(args.input, config.input, scratch)
    staged_fit = _stage_fit(args, config, scratch)
    # The prior is applied once: by the fitted blend, or else by each model.
    no_prior = with_overrides(config, {"score.prior": None})
    scoring, blending = (no_prior, config) if staged_fit else (config, no_prior)
    with spark_session(config.spark, args.verbose) as spark:
        files, labelled = {}, {}
        if staged_fit:
            fit = read_pairs(spark, staged_fit, reserved=reserved)
            if not args.unseen:
                fit = replace(fit, rows=never_trained_on(fit.rows, [model.manifest.split for model in models.values()]))
                log.info("Fitting leaves out the pairs that a model may have been trained on. --unseen uses them all.")
            check_fitting_labels(*fit.rows.agg(F.count(LABEL), F.count_if(F.col(LABEL) == 1)).collect()[0])
            for name, model in models.items():
                labelled[name] = score_pairs(model, fit, scoring, Stopwatch(), args.output).pairs.rows
        pairs = read_pairs(spark, staged, reserved=reserved)
        print_inputs(pairs.inputs, config)
        # Through files, so that the blend has the very shape that `score` would write.
        written = InputSettings(max_field_characters=config.input.max_field_characters, delimiter=",")
        for index, (name, model) in enumerate(models.items()):
            path = scratch / f"predictions-{index}.csv"
            write_predictions(score_pairs(model, pairs, scoring, Stopwatch(), args.output).pairs, path, scratch)
            files[name] = PredictionFile.stage(str(path), written, scratch)
        return _write_blend(spark, files, labelled, args, blending, weights, scratch)


def _write_blend(
    spark: SparkSession,
    files: dict[str, PredictionFile],
    labelled: dict[str, DataFrame],
    args: Namespace,
    config: Config,
    weights: list[float] | None,
    scratch: Location,
) -> Blended:
    predictions = {name: file.frame(spark) for name, file in files.items()}
    blended = blend(predictions, config, method=args.method, weights=weights, labelled=labelled or None)
    next(iter(files.values())).write_like(blended.rows, args.output, scratch)
    return blended


def _print_summary(blended: Blended, names: Sequence[str], output: str) -> None:
    chosen, fit = blended.blend, blended.fit
    rows = [["", "weight"], *([name, f"{weight:.3f}"] for name, weight in zip(names, chosen.weights, strict=True))]
    if fit:
        losses = [f"log loss on the {fit.rows:,} fitting pairs", *(f"{loss:.4f}" for loss in (*fit.members, fit.blend))]
        rows = [[*row, loss] for row, loss in zip([*rows, ["blend", ""]], losses, strict=True)]
    if chosen.gives_probabilities:
        print(f"Blend: {output} ({chosen.method}{', calibrated' if fit else ''}; threshold {chosen.threshold:.2f})")
    else:
        print(f"Blend: {output} ({RANK_SCORE} orders the pairs but is no probability; --fit makes it one)")
    print_table(rows, right_aligned=(1, 2))
