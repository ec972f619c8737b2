import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from qdup_spark import UserError, explain, load_model

PAIRS = pd.DataFrame(
    {"question1": ["How do I reset my password?", None], "question2": ["I forgot my password", "手机"]}
)
LOAD_WITHOUT_SPARK = """
import json, sys, mlflow.pyfunc, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
pairs = pd.DataFrame(json.loads(sys.argv[2]))
plain, rare = model.predict(pairs), model.predict(pairs, params={"prior": 0.01})
print(json.dumps([plain.probability.tolist(), rare.probability.tolist()]))
"""


def test_the_logged_model_scores_with_no_java_no_cache_and_no_network(run, tmp_path):
    env = os.environ | {
        "PATH": "",
        "JAVA_HOME": "/none",
        "QDUP_CACHE": str(tmp_path),
        "HF_HOME": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
    }
    command = [
        sys.executable,
        "-c",
        LOAD_WITHOUT_SPARK,
        f"runs:/{run.trained.run_id}/model",
        json.dumps(PAIRS.to_dict("list")),
    ]
    plain, rare = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
    np.testing.assert_allclose(plain, run.trained.model.predict(PAIRS).probability, atol=1e-6)
    assert rare[0] < plain[0]
    assert not list(tmp_path.iterdir())


def test_a_model_holds_data_files_only(run):
    suffixes = {path.suffix for path in (run.folder / "model").rglob("*") if path.is_file()}
    assert suffixes <= {"", ".json", ".safetensors", ".onnx", ".npy", ".parquet", ".txt", ".html"}
    assert "xgboost" in (run.folder / "model" / "requirements.txt").read_text()


def test_predict_keeps_the_index_and_takes_no_rows(run):
    model = run.trained.model
    assert model.predict(PAIRS.set_axis([7, 3])).index.tolist() == [7, 3]
    assert model.predict(PAIRS[:0]).shape == (0, 2)
    with pytest.raises(UserError, match="question2"):
        model.predict(PAIRS[["question1"]])


def test_a_model_of_another_definition_or_with_missing_files_is_refused(run, tmp_path):
    copy = shutil.copytree(run.folder / "model", tmp_path / "copy", ignore=shutil.ignore_patterns("resources"))
    with pytest.raises(UserError, match="not whole"):
        load_model(copy)
    manifest = json.loads((copy / "model.json").read_text())
    manifest["definition"]["families"]["wmd"]["version"] = 0
    (copy / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="another definition of the family 'wmd'"):
        load_model(copy)


def test_an_explanation_adds_up_and_points_the_right_way(run):
    model = run.trained.model
    same = explain(model, "How do I reset my password?", "How can I reset my password?")
    other = explain(model, "How do I reset my password?", "Which printer paper is best for photos?")
    pair = pd.DataFrame({"question1": ["How do I reset my password?"], "question2": ["How can I reset my password?"]})
    assert same.probability == pytest.approx(model.predict(pair).probability[0])
    assert sum(r.effect for r in same.reasons) == pytest.approx(logit(same.probability) - logit(same.base_rate))
    on_cosine = [next(r.effect for r in found.reasons if r.feature == "sentence_cosine") for found in (same, other)]
    assert on_cosine[0] > 0 > on_cosine[1]
