import json

import pytest

from qdup_spark import redaction
from qdup_spark.cli.main import main
from qdup_spark.redaction import holds_secret, redact, remember_secrets


@pytest.fixture(autouse=True)
def _no_known_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_known", set())
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:{}@db:5432/mlflow",
        "https://{}@host/path",
        "s3a://AKIA:{}@bucket/pairs.csv",
        "https://host/file?X-Amz-Signature={}&part=1",
        "jdbc:sqlserver://db;password={};user=me",
        "spark.hadoop.fs.s3a.secret.key={},spark.ui.enabled=true",
        "spark.hadoop.fs.s3a.bucket.b.access.key={}",
        "spark.hadoop.fs.s3a.session.token={}",
        "spark.hadoop.fs.azure.account.key.me.dfs.core.windows.net={}",
        "spark.executorEnv.AWS_SECRET_ACCESS_KEY={}",
        "HF_TOKEN={}",
    ],
)
def test_a_secret_is_hidden_and_nothing_else(text):
    assert redact(text.format("x+1")) == text.format("***")
    assert json.loads(redact(json.dumps([text.format("x+1"), "a@b"]))) == [text.format("***"), "a@b"]


@pytest.mark.parametrize("start", ["s3a://key", "postgresql://me", "https://me", "mysql://me@corp.example", "redis://"])
@pytest.mark.parametrize("password", ["a/b", "a@b:c", "1234/abc", "1234,abc", "12/a@b/c", "1234"])
def test_a_password_may_hold_separators_and_start_like_a_port(start, password):
    assert redact(f"{start}:{password}@host/x,{start}:{password}@h") == f"{start}:***@host/x,{start}:***@h"
    assert holds_secret(f"{start}:{password}@host")


@pytest.mark.parametrize(
    "text",
    [
        "models:/qdup@champion",
        "http://host:5000/models/qdup and me@host",
        "http://[::1]:5000/models/qdup@champion",
        "abfss://container@account.dfs.core.windows.net/pairs",
        "s3a://bucket/day=2024-01-01T10:00/me@host.csv",
        "model.families=token,stem sentence.max_tokens=64",
        "How do I reset my password?",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_a_known_secret_is_hidden_where_it_stands_alone():
    remember_secrets("spark.db.password=two words, more", "https://me:p%40ssword1@host/a@b", "SHORT_PASSWORD=test")
    assert redact("two words, more; p@ssword1; test") == "***; ***; test"


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["settings", "--config", "settings.yaml"], 0),
        (["settings", "--set", "spark.conf=fs.s3a.secret.key=hunter2"], 2),
        (["profile", "--input", "s3a://key:hunter2@bucket/pairs.csv", "--verbose"], 2),
    ],
)
def test_commands_print_no_secret(words, code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.yaml").write_text("spark: {conf: [spark.hadoop.fs.s3a.secret.key=hunter2]}")
    assert main(words) == code
    printed = "".join(capsys.readouterr())
    assert "***" in printed or "holds a password" in printed
    assert "hunter2" not in printed


def test_the_json_line_keeps_its_numbers_and_its_output(capsys, monkeypatch):
    remember_secrets("PIN_PASSWORD=12345678", "DB_PASSWORD=production", "OTHER_PASSWORD=geheimnisvöll")
    found = {"output": "/data/production/run", "rows": 12345678, "notes": [{"text": "12345678 geheimnisvöll"}]}
    monkeypatch.setattr("qdup_spark.cli.settings.run", lambda *_: found)
    assert main(["settings", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert {key: summary[key] for key in found} == found | {"notes": [{"text": "*** ***"}]}
