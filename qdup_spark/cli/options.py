"""The settings that a command line stands for."""

import re
from argparse import Namespace

from qdup_spark.cli.parser import SETTING
from qdup_spark.config import Config
from qdup_spark.config.loading import load_config, parse_assignment
from qdup_spark.errors import UserError
from qdup_spark.redaction import remember_secrets


def settings_of(args: Namespace) -> Config:
    shortcuts = {key.removeprefix(SETTING): v for key, v in vars(args).items() if SETTING in key and v is not None}
    config = load_config(args.config, dict(map(parse_assignment, args.set)) | shortcuts)
    remember_secrets(*config.spark.conf, *config.tracking.tags)
    everything = f"{args} {config}"
    if re.search(r"s3a://[^\s/:'@]+:[^\s'@]+@", everything):
        raise UserError("Hadoop reads no keys from an s3a:// address. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if config.spark.s3a is None and "s3a://" in everything:
        return config.model_copy(update={"spark": config.spark.model_copy(update={"s3a": True})})
    return config
