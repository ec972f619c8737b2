"""qdup tune"""

from argparse import Namespace

import yaml

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.train import training_table
from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.stages.tune import check_tunable, tune
from qdup_spark.storage import output_path, put_file, scratch_beside
from qdup_spark.storage.scratch import driver_scratch

_HEADING = "# Written by `qdup tune`, which replaces this file as long as this line stands.\n"


def run(args: Namespace, config: Config) -> Summary:
    check_tunable(config, args.minutes, args.trials)
    target = output_path(args.output)
    if target.exists() and not (target.is_file() and target.read_bytes().startswith(_HEADING.encode())):
        raise UserError(f"{args.output} exists, and `qdup tune` did not write it. Choose another name.")
    with training_table(args, config) as table:
        tuned = tune(table, config, args.minutes, args.trials)
    settings = tuned.config.model_dump(mode="json", exclude_unset=True, exclude={"spark", "tracking"})
    with scratch_beside(target) as scratch, driver_scratch(scratch) as local:
        (local / "draft").write_text(_HEADING + yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
        put_file(local / "draft", target, scratch)
    print(
        f"Validation log loss {tuned.losses[0]:.4f} before, {min(tuned.losses):.4f} after {len(tuned.losses)} trials."
    )
    print(f"Use it with: qdup train --features {args.features} --config {args.output} --output MODEL")
    return {"output": args.output, "losses": tuned.losses, "settings": settings}
