import pytest

from qdup_spark.config import load_config
from qdup_spark.errors import Unavailable, UserError
from qdup_spark.spark import jars, java


def test_conf_entries_split_only_where_another_begins():
    config = load_config(overrides={"spark.conf": "spark.jars=a.jar,spark.jar, spark.x=k=v"})
    assert config.spark.conf == ("spark.jars=a.jar,spark.jar", "spark.x=k=v")


def test_a_conf_entry_needs_a_value():
    with pytest.raises(UserError, match=r"spark\.key=value"):
        load_config(overrides={"spark.conf": "spark.ui.enabled"})


def test_missing_java_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(UserError, match="holds no bin/java"):
        java.check_java()


@pytest.mark.parametrize(("banner", "version"), [("1.8.0_402", 8), ("11.0.22", 11), ("25", 25)])
def test_wrong_java_is_named(monkeypatch, tmp_path, banner, version):
    program = tmp_path / "bin" / "java"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho 'openjdk version \"{banner}\"' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(UserError, match=f"needs Java 17.* is Java {version}\\."):
        java.check_java()


def test_named_jars_replace_maven_and_must_exist(spark, tmp_path):
    session = spark.newSession()
    jar = tmp_path / "graphframes.jar"
    session.conf.set(jars.GRAPHFRAMES_JARS_KEY, str(jar))
    with pytest.raises(UserError, match="no file"):
        jars.graphframes_jars(session)
    jar.touch()
    assert jars.graphframes_jars(session) == [jar]


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("SparkException: Failed\nCaused by: java.net.ConnectException: Connection refused", Unavailable),
        ("RuntimeException: [unresolved dependency: io.graphframes#graphframes: not found]", Unavailable),
        ("java.io.FileNotFoundException: File file:/events does not exist", UserError),
        ("IllegalArgumentException: java.net.URISyntaxException: Illegal character", UserError),
    ],
)
def test_an_outage_is_told_from_a_mistake(said, kind):
    assert java.error_kind(said) is kind
