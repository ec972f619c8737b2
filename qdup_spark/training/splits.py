"""Splits and folds. They hash the unordered pair of texts, so copies of a pair fall on one side, in every run."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.schema import COMPONENT, HASH1, HASH2, LABEL
from qdup_spark.serving.model import SplitPlan
from qdup_spark.serving.parts import NO_FOLD
from qdup_spark.spark.frames import draw

KEY, SPLIT, FOLD = "pair_key", "split", "fold"
TRAIN, VALIDATION, TEST, UNLABELLED = "train", "validation", "test", "unlabelled"
_SALTS = 1 << 32  # Apart from each other, and from every seed.


def pair_key() -> Column:
    return F.xxhash64(F.least(HASH1, HASH2), F.greatest(HASH1, HASH2))


def plan_splits(rows: DataFrame, labelled: int, config: Config) -> list[SplitPlan]:
    """One plan per round of training. The last round makes the model; with `kfold` it holds nothing out."""
    settings = config.split
    share = 1 / settings.k if settings.kind == "kfold" else settings.test
    plan = SplitPlan(
        seed=config.seed,
        test_from=0,
        # As a table grows this shrinks, so a held-out pair may come to be trained on, but never the reverse.
        test_share=min(share, settings.max_test_rows / labelled),
        validation_share=min(settings.validation, settings.max_validation_rows / labelled),
        folds=config.model.folds,
    )
    if settings.kind == "kfold":
        rounds = [plan.model_copy(update={"test_from": index * share}) for index in range(settings.k)]
        return [*rounds, plan.model_copy(update={"test_share": 0})]
    if settings.kind == "question_disjoint":
        limit = labelled * min(plan.test_share, plan.validation_share) / 2
        sizes = rows.where(F.col(LABEL).isNotNull() & F.col(COMPONENT).isNotNull()).groupBy(COMPONENT).count()
        large = sorted(row[COMPONENT] for row in sizes.where(F.col("count") > limit).collect())
        return [plan.model_copy(update={"by_component": True, "large_components": tuple(large)})]
    return [plan]


def with_splits(rows: DataFrame, plan: SplitPlan) -> DataFrame:
    """Adds `KEY`, `SPLIT` and `FOLD`, which is `NO_FOLD` for all but training rows."""
    unit = F.coalesce(COMPONENT, pair_key()) if plan.by_component else pair_key()
    validation, fold = (draw(unit, plan.seed + index * _SALTS) for index in (1, 2))
    split = F.when(F.col(LABEL).isNull(), UNLABELLED)
    if plan.large_components:
        is_large = F.col(COMPONENT).isin(list(plan.large_components))
        split = split.when(is_large, TRAIN)
        fold = F.when(is_large, draw(pair_key(), plan.seed + 2 * _SALTS)).otherwise(fold)  # Or it would fill a fold.
    split = (
        split.when(is_held_out(unit, plan), TEST).when(validation < plan.validation_share, VALIDATION).otherwise(TRAIN)
    )
    fold = F.when(split == TRAIN, (fold * plan.folds).cast("int")).otherwise(NO_FOLD)
    return rows.withColumns({KEY: pair_key(), SPLIT: split, FOLD: fold})


def is_held_out(unit: Column, plan: SplitPlan) -> Column:
    test = draw(unit, plan.seed)
    return (test >= plan.test_from) & (test < plan.test_from + plan.test_share)


def known_label() -> Column:
    """The label, unless it is held out."""
    return F.when(F.col(SPLIT) != TEST, F.col(LABEL))


def pair_draw(seed: int, purpose: int) -> Column:
    """A draw for each pair that is independent of the splits, and of the draws for other purposes."""
    return draw(KEY, seed + (3 + purpose) * _SALTS)
