import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from qdup_spark import Model, Searcher, UserError, dedupe, explain, load_config, score, train
from qdup_spark.config.neural import NEURAL
from qdup_spark.features.featurizer import Featurizer
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.serving.predictors import Inputs, load_predictor
from qdup_spark.serving.predictors.scaling import fit_scaling
from qdup_spark.spark import Shipped
from qdup_spark.training.learners.joining import fit_line
from qdup_spark.training.learners.neural import Job, check_nets, checkpoint_source
from qdup_spark.training.selection import select
from tests.features.helpers import ROOT, read_example, resources_for

torch = pytest.importorskip("torch")

from qdup_spark.training.learners.neural.loop import length_buckets, train_seeds  # noqa: E402
from qdup_spark.training.learners.neural.process import recipe_of  # noqa: E402
from qdup_spark.training.learners.neural.share import Share  # noqa: E402

ODD_TEXTS = ["", "?", "a", "printer " * 5000, "如何重置密码", "x" * 3000, "<p>My zzqxv is <b>slow</b></p>"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """One training process with no Spark around it: 440 pairs to learn from, 60 to stop by, and 100 to test."""
    pairs, config = read_example("train"), load_config(overrides={"families": "word_vector"})
    # The example's negatives are near misses, which a net cannot learn from so few. These are about other things.
    is_other = pairs.is_duplicate == 0
    pairs.loc[is_other, "question2"] = np.roll(pairs.question2[is_other], 7)
    featurizer = Featurizer(config, resources_for(config, [*pairs.question1, *pairs.question2]))
    rows = pa.Table.from_pandas(pairs[:500].assign(split=["train"] * 440 + ["validation"] * 60, weight=1.0))
    rows = rows.append_column("dense", pa.array([[]] * 500, pa.list_(pa.float32())))
    handed = tmp_path_factory.mktemp("share") / "data.arrow"
    with pa.ipc.new_stream(handed, rows.schema) as writer:
        writer.write_table(rows, 150)

    def examples(first, second):
        ((_, batch),) = featurizer.batches(list(first), list(second))
        return Examples(np.zeros((len(batch), 0), np.float32), [], batch)

    def fit(kind, **settings):
        config = load_config(overrides={"siamese.width": 64, "cross_encoder.learning_rate": 3e-4, **settings})
        checkpoint = Shipped(str(checkpoint_source(config).folder()), is_archive=False)
        inputs, shipped = Inputs(columns=(), wording=True), SimpleNamespace(open=lambda _: featurizer)
        job = Job(kind, config, 0, inputs, shipped, fit_scaling(np.zeros((3, 0))), checkpoint, True, [])
        recipe = recipe_of(job, handed.parent)
        return recipe, *train_seeds(kind, recipe, Share(handed, featurizer, ()), config.neural, 0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    test = pairs[500:]
    held_out = examples(test.question1, test.question2)
    yield SimpleNamespace(fit=fit, examples=examples, validation=pairs[440:500], test=test, held_out=held_out)
    torch.distributed.destroy_process_group()


def torch_margins(recipe, net, examples):
    margins = np.empty(len(examples), np.float32)
    with torch.no_grad():
        for rows, arrays in recipe.batches(examples, 16, np.random.default_rng(0)):
            margins[rows] = net(*map(torch.from_numpy, arrays))
    return margins


def their_margins(folder, first, second):
    """The mean over both orders, by Hugging Face's own tokenizer and model."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        logits = model(**tokenizer([*first, *second], [*second, *first], padding=True, return_tensors="pt")).logits
    margins = logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
    return margins.numpy().reshape(2, -1).mean(axis=0)


@pytest.mark.parametrize("kind", NEURAL)
def test_each_net_learns_is_symmetric_and_scores_the_same_after_saving(alone, tmp_path, kind):
    recipe, (net,), curves = alone.fit(kind)
    predictor, test = recipe.export([net]), alone.test
    margins = predictor.margins(alone.held_out)
    assert roc_auc_score(test.is_duplicate, margins) > 0.7
    assert curves["training"][-1] < curves["training"][0]
    if kind == "cross_encoder":
        source = checkpoint_source(load_config()).folder()
        net.transformer.save_pretrained(tmp_path)
        for file in source.glob("tokenizer*"):
            shutil.copy(file, tmp_path)
        rounding = margins - their_margins(tmp_path, test.question1, test.question2)  # The graph runs on bytes.
        assert np.abs(rounding).mean() < 0.04 * margins.std()
    else:
        np.testing.assert_allclose(margins, torch_margins(recipe, net, alone.held_out), atol=1e-4)
        swapped = net.read_out(*(sides := torch.randn(2, 5, net.encoder.units)).flip(0), torch.zeros(5, 1))
        assert torch.equal(swapped, net.read_out(*sides, torch.zeros(5, 1)))

    predictor.save(tmp_path / "net")
    loaded = load_predictor(tmp_path / "net")
    np.testing.assert_array_equal(loaded.margins(alone.examples(test.question2, test.question1)), margins)
    first, second = [*test.question1[:3], *ODD_TEXTS], [*test.question2[:3], *np.roll(ODD_TEXTS, 1).tolist()]
    together = loaded.margins(alone.examples(first, second))
    singly = [loaded.margins(alone.examples([one], [other]))[0] for one, other in zip(first, second, strict=True)]
    assert np.isfinite([*together, *loaded.margins(alone.examples([""], [""]))]).all()
    np.testing.assert_allclose(together, singly, atol=1e-4)
    assert b"qdup_spark" not in (tmp_path / "net").read_bytes()


def test_seeds_differ_repeat_and_are_averaged(alone):
    recipe, nets, _ = alone.fit("siamese_dense", **{"neural.seeds": 2, "siamese.epochs": 1})
    _, (again,), _ = alone.fit("siamese_dense", **{"siamese.epochs": 1})
    first, second, repeated = (torch_margins(recipe, net, alone.held_out) for net in (*nets, again))
    assert np.abs(first - second).max() > 0.05
    np.testing.assert_array_equal(first, repeated)
    np.testing.assert_allclose(recipe.export(nets).margins(alone.held_out), (first + second) / 2, atol=1e-4)


def test_training_stops_early_at_the_best_check(alone):
    recipe, (net,), curves = alone.fit("siamese_dense", **{"siamese.epochs": 30, "neural.patience": 2})
    assert len(curves["validation"]) == np.argmin(curves["validation"]) + 3 < 30
    rows = alone.validation
    margins = torch_margins(recipe, net, alone.examples(rows.question1, rows.question2))
    loss = np.mean(np.logaddexp(0, margins) - rows.is_duplicate * margins)
    assert loss == pytest.approx(min(curves["validation"]), abs=0.01)


def test_a_budget_is_announced_and_ends_the_training(alone, capsys):
    alone.fit("siamese_dense", **{"siamese.epochs": 10**6, "neural.minutes": 0.01, "neural.patience": 10**6})
    lines = capsys.readouterr().err.splitlines()
    assert "would take about" in lines[0] and "keep to 0.01 min" in lines[0]
    assert "100% done" in lines[-1]


def test_a_net_that_diverges_says_so(alone):
    with pytest.raises(UserError, match="Lower the net's learning_rate"):
        alone.fit("siamese_dense", **{"siamese.weight_decay": 10, "siamese.learning_rate": 1, "siamese.epochs": 20})


def test_a_given_cross_encoder_of_another_architecture_is_used_as_it_is(alone, tmp_path):
    import transformers

    torch.manual_seed(0)
    sizes = {"dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "initializer_range": 0.5}
    transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig(**sizes)).save_pretrained(tmp_path)
    shutil.copy(checkpoint_source(load_config()).folder() / "tokenizer.json", tmp_path)
    settings = {"cross_encoder.model": str(tmp_path), "cross_encoder.epochs": 0}
    check_nets(["cross_encoder"], load_config(overrides=settings))
    recipe, nets, _ = alone.fit("cross_encoder", **settings)
    expected = their_margins(tmp_path, alone.test.question1, alone.test.question2)
    assert expected.std() > 0.1
    np.testing.assert_allclose(recipe.export(nets).margins(alone.held_out), expected, atol=1e-3)


def test_what_cannot_train_is_refused(tmp_path, monkeypatch):
    def refusal(**settings):
        with pytest.raises(UserError) as error:
            check_nets(["cross_encoder"], load_config(overrides={f"cross_encoder.{k}": v for k, v in settings.items()}))
        return str(error.value)

    assert "not trained to give a pair one score" in refusal(epochs=0)
    assert "cross_encoder.model: there is no folder" in refusal(model="./missing/model")
    (tmp_path / "config.json").write_text(json.dumps({"is_encoder_decoder": True}))
    assert "has no tokenizer.json" in refusal(model=str(tmp_path))
    for name in ("tokenizer.json", "model.safetensors"):
        (tmp_path / name).touch()
    assert "is no encoder" in refusal(model=str(tmp_path))
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    assert 'pip install ".[torch]"' in refusal()


def test_length_buckets_hold_each_row_once():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 40, 1000)
    buckets = length_buckets(lengths, 32, rng)
    assert sorted(np.concatenate(buckets)) == list(range(1000))
    assert max(map(len, buckets)) <= 32
    assert max(np.ptp(lengths[rows]) for rows in buckets) <= 3


def test_the_line_weighs_a_net_by_what_it_adds():
    rng = np.random.default_rng(0)
    trees, helpful, contrary = rng.normal(size=(3, 20_000))
    labels = rng.random(20_000) < 1 / (1 + np.exp(-(trees + helpful / 2 - contrary / 5)))
    opinions = np.column_stack([trees, helpful + 7, contrary])
    line, oracle = fit_line(opinions, labels), LogisticRegression().fit(opinions[:, :2], labels)
    np.testing.assert_allclose(line["joined_weights"], [*oracle.coef_[0], 0], atol=0.01)
    assert (opinions @ line["joined_weights"] + line["joined_bias"]).mean() == pytest.approx(trees.mean(), abs=1e-4)


def test_a_net_alone_reads_no_graph_and_computes_no_embeddings(run):
    def chosen(**settings):
        return select(run.table.manifest.definition, load_config(overrides={"model.kind": "siamese_cnn", **settings}))

    assert (list(chosen().families), set(chosen().definition.digests)) == (["length"], {"frequencies", "vectors"})
    assert "sentence_cosine" in chosen(**{"siamese.features": True}).text_columns
    with pytest.raises(UserError, match=r"Put the net in model\.stack"):
        chosen(**{"model.families": "token,graph"})
    with pytest.raises(UserError, match="need the family sentence"):
        chosen(**{"model.families": "token", "rerank.kind": "siamese_cnn"})


def test_a_net_trains_on_two_processes_and_joins_the_stack(run, tmp_path, capsys):
    settings = {"model.stack": "siamese_dense", "siamese.features": True, "siamese.width": 32, "xgboost.rounds": 1}
    config = load_config(overrides={**settings, "model.families": "token,known_links", "split.test": 0.2})
    trained = train(run.table, config, tmp_path / "model")
    assert "on 2 CPU processes" in capsys.readouterr().err or torch.cuda.is_available()
    curve = tracking_client().get_metric_history(trained.run_id, "stack_siamese_dense_validation_loss")
    assert len(curve) >= 4

    opinion = F.col("dense")[trained.data.columns.index("stack_siamese_dense")]
    lacks_it = trained.data.frame.groupBy("split").agg(F.avg(F.isnan(opinion).cast("int")))
    assert dict(lacks_it.collect()) == {"train": 1, "validation": 0, "test": 0, "unlabelled": 0}
    assert trained.evaluation.importance["text"]["stack_siamese_dense"] > 0.1
    assert trained.evaluation.metrics["text"]["auc"] > 0.65

    rows, model = trained.evaluation.held_out, Model.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(rows).probability, rows.probability_text, atol=1e-4)
    scored = score(model, run.table, load_config(overrides={"score.part": "graph"})).toPandas()
    assert scored.probability.notna().all()
    matched = rows.merge(scored, on=["question1", "question2"])
    np.testing.assert_allclose(matched.probability, matched.probability_graph, atol=1e-4)
    assert explain(model, rows.question1[0], rows.question2[0]).probability == pytest.approx(
        rows.probability_text[0], abs=1e-4
    )


@pytest.mark.full
def test_a_given_cross_encoder_scores_and_reranks(run, spark, tmp_path):
    import mlflow

    given = {"cross_encoder.model": "cross-encoder/ms-marco-MiniLM-L6-v2", "cross_encoder.epochs": 0}
    config = load_config(overrides={"model.kind": "cross_encoder", "rerank.kind": "cross_encoder", **given})
    trained = train(run.table, config, tmp_path / "model")
    rows, model = trained.evaluation.held_out, trained.model
    assert list(model.parts) == ["text", "rerank"]
    served = mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(rows[["question1", "question2"]])
    np.testing.assert_allclose(served.probability, rows.probability_text, atol=1e-5)

    questions = pd.DataFrame({"question": rows.question2.unique()})
    dedupe(spark.createDataFrame(questions), tmp_path / "found", model=model)
    found = Searcher(tmp_path / "found").search(rows.question1[0])
    expected = their_margins(checkpoint_source(config).folder(), [rows.question1[0]] * len(found), found.question)
    assert np.corrcoef(np.log(found.score / (1 - found.score)), expected)[0, 1] > 0.99


@pytest.mark.full
def test_nets_train_on_executors_from_shipped_files(tmp_path):
    settings = [
        "spark.master=local-cluster[2,1,2048]",
        "model.stack=siamese_char,cross_encoder",
        "cross_encoder.epochs=1",
        "xgboost.rounds=5",
    ]
    command = ["pipeline", "--train", ROOT / "examples/helpdesk_train.csv", "--output", tmp_path / "run"]
    command += ["--families", "token", *(f"--set={setting}" for setting in settings)]
    done = subprocess.run([Path(sys.executable).with_name("qdup"), *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("on 2 CPU processes") == 2
    assert list(Model.load(tmp_path / "run/model").stack.nets) == ["siamese_char", "cross_encoder"]
