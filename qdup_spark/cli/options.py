"""The settings that a command line stands for."""

from argparse import Namespace

from qdup_spark.cli.parser import SETTING
from qdup_spark.config import Config
from qdup_spark.config.loading import load_config, parse_assignment
from qdup_spark.redaction import remember_secrets
from qdup_spark.storage import is_remote
from qdup_spark.storage.locations import resolve


def settings_of(args: Namespace) -> Config:
    shortcuts = {key.removeprefix(SETTING): v for key, v in vars(args).items() if SETTING in key and v is not None}
    config = load_config(args.config, dict(map(parse_assignment, args.set)) | shortcuts)
    remember_secrets(*config.spark.conf, *config.tracking.tags)
    implied = {
        "s3a": needs_s3a(config, args),
        "checkpoint_dir": _beside_output(args),
    }
    unset = {name: value for name, value in implied.items() if value and getattr(config.spark, name) is None}
    return config.model_copy(update={"spark": config.spark.model_copy(update=unset)}) if unset else config


def needs_s3a(config: Config, *given: object) -> bool:
    """Unless `spark.s3a` says, whether a setting or anything else that was given names S3."""
    return "s3a://" in f"{config} {given}" if config.spark.s3a is None else config.spark.s3a


def written_places(args: Namespace, config: Config) -> list[str]:
    """Those that the user will look at after the run."""
    return [place for place in (getattr(args, "output", None), config.input.bad_rows) if place]


def _beside_output(args: Namespace) -> str | None:
    """Where executors are likeliest to share a folder: a model, unlike a table, may go to the driver's own disk."""
    output, features = (getattr(args, name, None) for name in ("output", "features"))
    if scratch := getattr(args, "scratch", None):
        return str(resolve(scratch))
    if features and is_remote(features) and not is_remote(output or ""):
        return str(resolve(features).parent)
    if not output:
        return None
    return str(resolve(output) if args.command == "pipeline" else resolve(output).parent)
