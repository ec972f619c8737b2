"""What spark-submit.sh runs: it adds the profile in conf/ and all that the cluster lacks to Spark's flags."""

import os
import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from qdup_spark.cli.machine import WRONG_OPTIONS, print_summary
from qdup_spark.cli.main import exit_code, fail
from qdup_spark.cli.options import needs_s3a, settings_of, written_places
from qdup_spark.cli.parser import build_parser
from qdup_spark.cli.terminal import showing_progress
from qdup_spark.config import Config
from qdup_spark.config.loading import PRESETS
from qdup_spark.errors import UserError
from qdup_spark.redaction import SPARK_PATTERN, holds_secret, redacted_output, redacting_pipe, remember_secrets
from qdup_spark.serving.mlflow_store import require_shared_store
from qdup_spark.spark.classes import sharing_options
from qdup_spark.spark.environment import RESOURCES_VARIABLE, WORKER_PYTHON, resources_archive
from qdup_spark.spark.jars import maven_graphframes
from qdup_spark.spark.java import check_java, spark_home
from qdup_spark.spark.launch import (
    ALL_CORES,
    DEPLOY_MODE,
    MASTER,
    PYTHON,
    conf_flags,
    extended,
    installed_defaults,
    launch_additions,
    read_properties,
)
from qdup_spark.spark.paths import LOST_WITH_DRIVER
from qdup_spark.storage import is_remote, locate

_SWITCHES = ("--verbose", "-v", "--supervise", "--help", "-h", "--version", "--load-spark-defaults")
_AS_CONF = {
    "--master": MASTER,
    "--deploy-mode": DEPLOY_MODE,
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
    "--repositories": "spark.jars.repositories",
    "--files": "spark.files",
    "--archives": "spark.archives",
    "--driver-class-path": "spark.driver.extraClassPath",
}
_PROFILES = {"local": "local", "spark://": "standalone", "yarn": "yarn", "k8s://": "kubernetes"}
_TRACKED = ("train", "pipeline", "tune")
_FORWARDED = ("MLFLOW_TRACKING_URI", "AWS_ENDPOINT_URL", "AWS_REGION")
_FROM_SECRET = "spark.kubernetes.driver.secretKeyRef"


def submit_arguments(profiles: Path, argv: Sequence[str]) -> list[str]:
    flags, given, job = _split(argv)
    if not job:
        return list(argv)
    command = Path(job[0]).stem.removesuffix("_pairs")
    config, written = _job_settings(command, job[1:])
    if "--properties-file" in flags:
        inherited = read_properties(own_file := Path(flags.pop("--properties-file") or ""))
    else:
        inherited, own_file = installed_defaults(), None
    known = config.spark.spark_conf() | inherited
    remember_secrets(*map("=".join, (known | given).items()))
    master = (known | given).get(MASTER, ALL_CORES)
    names = ["spark-defaults", *(name for start, name in _PROFILES.items() if master.startswith(start))]
    conf = {key: value for name in names for key, value in read_properties(profiles / f"{name}.conf").items()}
    conf = {key: value for key, value in conf.items() if not (own_file and key in inherited)} | given | {MASTER: master}
    is_remote_driver = (known | conf).get(DEPLOY_MODE) == "cluster"
    if is_remote_driver:
        _check_remote_driver(master, command, written)
    conf |= launch_additions(known | conf, needs_s3a(config, argv, known))
    if is_remote_driver:
        job, sent = _travelling_settings(job)
        conf |= extended(known | conf, "spark.files", sent) | _remote_driver_conf(known | conf, command, config)
    else:
        conf.setdefault("spark.pyspark.driver.python", sys.executable)
    passed = [word for flag, value in flags.items() for word in ([flag] if value is None else [flag, value])]
    return [*conf_flags(conf, own_file), *passed, *job]


def _split(argv: Sequence[str]) -> tuple[dict[str, str | None], dict[str, str], list[str]]:
    """Spark's other flags, those that are settings, and the job's script with its options."""
    flags: dict[str, str | None] = {}
    entries, named, rest = dict[str, str](), {}, list(argv)
    while rest and rest[0].startswith("-"):
        flag, is_joined, value = rest.pop(0).partition("=")
        if flag in _SWITCHES:
            flags[flag] = None
            continue
        if not is_joined and rest:
            value = rest.pop(0)
        if flag in ("--conf", "-c"):
            if "=" not in value:
                raise UserError(f"{flag} takes key=value, not '{value}'.")
            key, _, setting = value.partition("=")
            entries[key] = setting
        elif flag in _AS_CONF:
            named[_AS_CONF[flag]] = value
        else:
            flags[flag] = value
    return flags, entries | named, rest


def _job_settings(command: str, options: list[str]) -> tuple[Config, list[str]]:
    """With the places that it writes. A script of the user's own has options of its own, which mean nothing here."""
    parser = build_parser()
    if command not in parser._subparsers._group_actions[0].choices:  # type: ignore[union-attr, operator]
        return Config(), []
    try:
        args = parser.parse_args([command, *options])
    except SystemExit as refusal:
        if refusal.code:
            raise UserError(WRONG_OPTIONS) from None
        raise
    config = settings_of(args)
    return config, written_places(args, config)


def _check_remote_driver(master: str, command: str, written: list[str]) -> None:
    if not master.startswith(("yarn", "k8s://")):
        raise UserError("Spark runs a Python driver on the cluster only under YARN and Kubernetes. Drop --deploy-mode.")
    if command in _TRACKED:
        require_shared_store(os.environ.get("MLFLOW_TRACKING_URI", ""))
    for path in written:  # The driver checks an absolute one, which may be mounted there.
        if isinstance(place := locate(path), Path) and not place.is_absolute():
            raise UserError(LOST_WITH_DRIVER.format(path))


def _travelling_settings(job: list[str]) -> tuple[list[str], list[str]]:
    """The job as its driver sees it, in whose working folder Spark puts the returned files."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    found, rest = parser.parse_known_args(job)
    if found.config is None or found.config in PRESETS or is_remote(found.config):
        return job, []
    path = Path(found.config).absolute()
    return [*rest, "--config", f"./{path.name}"], [path.as_uri()]


def _remote_driver_conf(conf: dict[str, str], command: str, config: Config) -> dict[str, str]:
    """With the packed Python go the jars and the models that the driver would download. An image holds its own."""
    prefix = "spark.yarn.appMasterEnv" if conf[MASTER] == "yarn" else "spark.kubernetes.driverEnv"
    unset = (name for name in _FORWARDED if not {f"{prefix}.{name}", f"{_FROM_SECRET}.{name}"} & conf.keys())
    variables = {name: os.environ[name] for name in unset if name in os.environ}
    for name, value in variables.items():
        if holds_secret(value):
            raise UserError(
                f"{name} holds a password, which the cluster would show in the driver's launch script or pod. Leave "
                "it out, and give it to the driver by the cluster's secrets (for MLflow, MLFLOW_TRACKING_PASSWORD)."
            )
    additions: dict[str, str] = {}
    if conf.get(PYTHON) == WORKER_PYTHON and command in ("featurize", "pipeline", "dedupe"):
        from qdup_spark.stages.featurize import fetch_resources

        variables[RESOURCES_VARIABLE] = "1"
        additions |= extended(conf, "spark.archives", [resources_archive(fetch_resources(config).folders.values())])
    if conf.get(PYTHON) == WORKER_PYTHON and "graphframes" not in f"{conf.values()}":
        jars = [Path(jar).absolute() for jar in config.spark.graphframes_jars] or maven_graphframes(conf)
        additions |= extended(conf, "spark.jars", (jar.as_uri() for jar in jars))
    added = {f"{prefix}.{name}": value for name, value in variables.items()}
    return additions | added | {"spark.redaction.regex": conf.get("spark.redaction.regex", SPARK_PATTERN)}


def main(profiles: str, *argv: str) -> int:
    start = time.monotonic()
    remember_secrets(*argv)
    try:
        check_java()
        with redacted_output(), showing_progress():
            arguments = submit_arguments(Path(profiles), argv)
    except UserError as error:
        code, summary = fail(str(error), exit_code(error))
        if "--json" in argv:
            print_summary(None, code, start, summary)
        return code
    os.dup2(redacting_pipe(), sys.stderr.fileno())
    program = str(spark_home() / "bin" / "spark-submit")
    # In place of this process, so that a scheduler's signals reach Spark.
    os.execve(program, [program, *arguments], os.environ | sharing_options() | {"SPARK_HOME": str(spark_home())})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
