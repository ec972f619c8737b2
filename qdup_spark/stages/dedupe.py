"""From a corpus to clusters of duplicates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.io.corpus import ID, RAW, Corpus, as_corpus
from qdup_spark.io.names import name_key
from qdup_spark.io.reuse import resumable, stage_key
from qdup_spark.io.reviews import read_reviews
from qdup_spark.matching.grouping import Link
from qdup_spark.matching.index import LABELS, Counts, IndexManifest
from qdup_spark.matching.scorer import SCORES_VERSION, Scorer, build_scorer
from qdup_spark.progress import Stopwatch, log
from qdup_spark.resources import digest
from qdup_spark.retrieval.clusters import group_questions, links_of, standings, with_groups
from qdup_spark.retrieval.matcher import Matcher, Matches, stored_matches
from qdup_spark.retrieval.naming import EARLIER_ID, IS_EDITED, all_merges, name_clusters
from qdup_spark.retrieval.questions import KEY, distinct_texts, fit_boilerplate, with_keys
from qdup_spark.retrieval.result import KIND, Deduped, index_folder
from qdup_spark.retrieval.review import Verdicts, apply_labels, choose_for_review, part_by_labels
from qdup_spark.retrieval.scoring import with_probabilities
from qdup_spark.retrieval.update import Rows, first_rows, updated_rows
from qdup_spark.schema import HASH1, HASH2, LABEL, SOURCE_ROW
from qdup_spark.serving.model import Model, load_model
from qdup_spark.spark import apply_settings, materialize
from qdup_spark.spark.frames import collect_arrow, fingerprint
from qdup_spark.stages.dedupe_output import EDITABLE, Findings, publish_findings
from qdup_spark.storage import Location, check_output


def dedupe(
    questions: DataFrame,
    output: str | Path,
    config: Config | None = None,
    *,
    model: Model | str | Path | None = None,
    labels: Sequence[str | Path] | str | Path = (),
    previous: str | Path | None = None,
    remove: DataFrame | None = None,
    full_export: bool = False,
) -> Deduped:
    """Clusters a DataFrame of questions, writes all to `output`, and opens that.

    With `previous`, the questions are added to that run's, or with `full_export` replace them. `remove` has one
    column, of the ids of rows to drop. `labels` are reviewed files.
    """
    paths = [labels] if isinstance(labels, str | Path) else labels
    job = Job.check(output, config or Config(), model, list(map(str, paths)), previous, remove is not None, full_export)
    corpus = as_corpus(questions, job.config)
    return run_dedupe(corpus.rows.sparkSession, job, corpus, remove, Stopwatch())


@dataclass(frozen=True)
class Job:
    """All that can be checked before the questions are read."""

    output: str | Location
    config: Config
    """With what it leaves unset taken from the previous run."""
    model: Model | None
    labels: pd.DataFrame
    previous: str | Location | None
    earlier_rows: int
    full_export: bool

    @classmethod
    def check(
        cls,
        output: str | Location,
        config: Config,
        model: Model | str | Path | None,
        labels: Sequence[str],
        previous: str | Location | None,
        removes: bool,
        full_export: bool,
    ) -> "Job":
        check_output(output, KIND, EDITABLE)
        earlier_rows = 0
        if previous is not None:
            earlier = IndexManifest.read(index_folder(previous))
            config, within = inheriting_columns(config, earlier), earlier.columns.within or ""
            earlier_rows = earlier.counts.rows
            if earlier.columns.id is None:
                raise UserError(f"{previous} has no ids, so its rows cannot be recognised. Make it again with --id.")
            if name_key(config.corpus.within or "") != name_key(within) and not full_export:
                raise UserError(f"The previous run matched within {within}. To change that, give a --full-export.")
        elif removes or full_export:
            raise UserError("--remove and --full-export change an earlier run. Name it with --previous.")
        loaded = load_model(model) if model else None
        return cls(output, config, loaded, read_reviews(labels), previous, earlier_rows, full_export)


def inheriting_columns(config: Config, earlier: IndexManifest) -> Config:
    if config.corpus.within and not earlier.columns.within:
        raise UserError("The index was made without --within. Leave it out, or run dedupe on all questions anew.")
    given = config.corpus.model_dump(exclude_unset=True)
    return config.model_copy(update={"corpus": earlier.columns.model_copy(update=given)})


def run_dedupe(
    spark: SparkSession, job: Job, corpus: Corpus | None, remove: DataFrame | None, watch: Stopwatch
) -> Deduped:
    """`corpus` is None on a night with nothing new."""
    config, settings = job.config, job.config.dedupe
    apply_settings(spark, config.spark)
    earlier = None if job.previous is None else Deduped.open(spark, job.previous)
    before = earlier.manifest if earlier else None
    folder = earlier.scorer_folder if earlier and not job.model else build_scorer(job.model, config)
    scorer, columns = Scorer(folder), corpus.columns if corpus else config.corpus
    scoring_key = f"{digest(folder)}-{SCORES_VERSION}-{settings.neighbours}-{settings.score_above}"
    favour, threshold = _threshold(config, scorer, before)

    with resumable(job.output) as stages:
        with watch.stage("read"):
            if earlier:
                rows = updated_rows(earlier, corpus, remove, job.full_export)
            elif corpus and corpus.count:
                rows = first_rows(corpus)
            else:
                raise UserError("The input holds no rows. Check that it is the right one.")
            boilerplate = fit_boilerplate(rows.frame, rows.count, columns)
            labels = _all_labels(earlier, job.labels)
            keyed = part_by_labels(with_keys(rows.frame, boilerplate), labels)
            texts = distinct_texts(keyed)
            count, content = texts.agg(F.count("*"), fingerprint("key", "text")).collect()[0]
        questions_key = stage_key(content, config.seed)
        if same := _same_questions(spark, (job.output, job.previous), scoring_key, questions_key):
            found = stored_matches(same, config)
        else:
            source = earlier if before and before.scoring_key == scoring_key else None
            matcher = Matcher(config, job.output, folder, source, watch)
            found = matcher.match(texts, count, stages, scoring_key + questions_key)

        with watch.stage("clusters"):
            verdicts = apply_labels(labels, len(job.labels), keyed, found.candidates)
            pairs = materialize(with_probabilities(found.candidates, verdicts.adjustment))
            links = [links_of(pairs, Link.SCORED), *_labelled_links(verdicts)]
            if earlier and earlier.manifest.threshold == threshold and earlier.manifest.scoring_key == scoring_key:
                links.append(_earlier_links(keyed))
            groups = group_questions(reduce(DataFrame.union, links), threshold, settings.task_pairs)
            pairs = materialize(with_groups(pairs, groups))
            last_earlier = before.last_number if before else 0
            last_row = max(last_earlier, keyed.agg(F.max(SOURCE_ROW)).collect()[0][0] or 0)
            named, merges = name_clusters(keyed, groups, standings(pairs), last_earlier, last_row)
            questions = materialize(found.questions.join(_shown_as(named), "key", "inner"))
            review = choose_for_review(pairs, questions, verdicts, threshold, settings.review_pairs, config.seed)

        with watch.stage("write"):
            counts = _counts(rows, named, found, scorer, merges.count() if earlier else 0, verdicts.count)
            manifest = IndexManifest(
                columns=columns,
                boilerplate=boilerplate,
                adjustment=verdicts.adjustment,
                favour=favour,
                threshold=threshold,
                scoring_key=scoring_key,
                questions_key=questions_key,
                last_number=max(last_row, named.agg(F.max("cluster_id")).collect()[0][0] or 0),
                sheet=corpus.format if corpus else before.sheet if before else None,
                counts=counts,
            )
            merges = all_merges(earlier.merges, merges) if earlier else merges
            findings = Findings(manifest, named, pairs, merges, questions, found.candidates, labels, review)
            publish_findings(findings, folder, found.cells, job.output)
    return Deduped.open(spark, job.output)


def _counts(rows: Rows, named: DataFrame, found: Matches, scorer: Scorer, merged: int, labels: int) -> Counts:
    is_clustered = F.col("cluster_size") > 1
    of_rows = named.agg(
        F.count_if(F.col(KEY).isNull()).alias("empty"),
        F.count_distinct(F.when(is_clustered, F.col("cluster_id"))).alias("clusters"),
        F.count_if(is_clustered).alias("clustered"),
        F.coalesce(F.max("cluster_size"), F.lit(0)).alias("largest"),
    )
    questions, spelled = found.questions.agg(F.count("*"), F.count_if("spelled")).collect()[0]
    return Counts(
        **of_rows.collect()[0].asDict(),
        rows=rows.count,
        new=rows.new,
        edited=rows.edited,
        removed=rows.removed,
        questions=questions,
        unreadable=spelled if scorer.resources.folders else 0,
        candidates=found.candidates.count(),
        scored=found.scored,
        merged=merged,
        labels=labels,
    )


def _threshold(config: Config, scorer: Scorer, before: IndexManifest | None) -> tuple[str | None, float]:
    if config.dedupe.threshold is not None:
        return None, config.dedupe.threshold
    if before and not before.favour and not config.dedupe.favour:
        return None, before.threshold
    favour = config.dedupe.favour or (before.favour if before else None) or "precision"
    return favour, scorer.threshold(favour)


def _same_questions(
    spark: SparkSession, outputs: Sequence[str | Location | None], scoring: str, questions: str
) -> Deduped | None:
    """The first of these outputs that has scored these very questions."""
    for output in filter(None, outputs):
        with suppress(UserError):  # There is none yet.
            found = Deduped.open(spark, output)
            if (found.manifest.scoring_key, found.manifest.questions_key) == (scoring, questions):
                log.info("Reusing the embeddings and scores in %s.", output)
                return found
    return None


def _all_labels(earlier: Deduped | None, given: pd.DataFrame) -> pd.DataFrame:
    if earlier is None:
        return given
    kept = collect_arrow(earlier.stored(LABELS)).to_pandas()
    both: pd.DataFrame = pd.concat([kept, given] if len(given) else [kept], ignore_index=True)
    return both.drop_duplicates([HASH1, HASH2], keep="last")


def _labelled_links(verdicts: Verdicts) -> list[DataFrame]:
    kinds = ((1, Link.SAME), (0, Link.DIFFERENT)) if verdicts.count else ()
    return [links_of(verdicts.pairs.where(F.col(LABEL) == label), link) for label, link in kinds]


def _earlier_links(rows: DataFrame) -> DataFrame:
    """Ties each unedited question to one other of its cluster."""
    unedited = rows.where(F.col(EARLIER_ID).isNotNull() & F.col(KEY).isNotNull() & ~F.col(IS_EDITED))
    members = unedited.select(F.col(KEY).alias("asker"), EARLIER_ID).distinct()
    pairs = members.join(members.groupBy(EARLIER_ID).agg(F.min("asker").alias("other")), EARLIER_ID, "inner")
    return links_of(pairs.where("asker != other"), Link.EARLIER)


def _shown_as(rows: DataFrame) -> DataFrame:
    """What a question is shown as: the `id`, `question` and `cluster_id` of its first row."""
    shown = F.struct(F.coalesce(ID, F.col(SOURCE_ROW).cast("string")).alias("id"), F.col(RAW).alias("question"))
    first = rows.groupBy(F.col(KEY).alias("key"), "cluster_id").agg(F.min_by(shown, SOURCE_ROW).alias("first"))
    return first.select("key", "first.*", "cluster_id")
