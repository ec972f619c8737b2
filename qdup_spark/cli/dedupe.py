"""qdup dedupe"""

from argparse import Namespace

from qdup_spark.cli.corpus import read_corpus
from qdup_spark.cli.machine import Summary
from qdup_spark.cli.notes import MULTILINGUAL_HINT
from qdup_spark.cli.session import session_for
from qdup_spark.config import Config
from qdup_spark.io.corpus import stage_corpus
from qdup_spark.io.records import NoRows
from qdup_spark.io.reviews import read_ids
from qdup_spark.matching.index import IndexManifest
from qdup_spark.progress import Stopwatch
from qdup_spark.stages.dedupe import Job, run_dedupe
from qdup_spark.stages.dedupe_output import REPORT, REVIEW
from qdup_spark.storage import scratch_beside


def run(args: Namespace, config: Config) -> Summary:
    labels, removes = args.labels or [], args.remove is not None
    job = Job.check(args.output, config, args.model, labels, args.previous, removes, args.full_export)
    with scratch_beside(args.output) as scratch:
        ids = read_ids(args.remove, job.config.corpus.id, scratch) if removes else []
        try:
            staged = stage_corpus(args.input, job.config, scratch)
        except NoRows:
            if args.previous is None:
                raise
            staged = None
        with session_for(job.earlier_rows + (staged.table.rows if staged else 0), config, args.verbose) as spark:
            corpus = read_corpus(spark, staged, job.config) if staged else None
            remove = spark.createDataFrame([(value,) for value in ids], "id string") if ids else None
            manifest = run_dedupe(spark, job, corpus, remove, Stopwatch()).manifest
    _print_findings(manifest, args)
    return {"output": args.output, "threshold": manifest.threshold, **manifest.counts.model_dump()}


def _print_findings(manifest: IndexManifest, args: Namespace) -> None:
    counts, favour = manifest.counts, f", which favours {manifest.favour}" if manifest.favour else ""
    clusters = f"{counts.clusters:,} clusters of up to {counts.largest:,}" if counts.clusters else "a cluster"
    print(f"{counts.clustered:,} of {counts.rows:,} rows are in {clusters},")
    looser = " For looser rewordings, add --favour recall." if manifest.favour == "precision" else ""
    print(f"  at a threshold of {manifest.threshold}{favour}.{looser}")
    if manifest.columns.id is None:
        print("  No column was taken for an id, so rows go by their number. --previous needs one: name it with --id.")
    if args.previous:
        changes = f"{counts.new:,} rows are new, {counts.edited:,} edited and {counts.removed:,} removed"
        print(f"  {changes}; {counts.merged:,} earlier clusters merged into others.")
    if counts.empty:
        print(f"  {counts.empty:,} rows stay alone, for want of a text{' or a scope' * bool(manifest.columns.within)}.")
    if counts.labels:
        print(f"  Obeyed {counts.labels:,} labels, and adjusted the scores to them.")
    if counts.unreadable > 0.1 * counts.questions:
        print(f"  The encoder cannot read {counts.unreadable:,} questions, so they were compared by their spelling.")
        print(MULTILINGUAL_HINT)
    print(f"Wrote {args.output}. See {REPORT}; to improve it, fill in the newest {REVIEW} and add it as --labels.")
