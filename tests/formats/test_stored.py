"""What an earlier release stored opens whole and means the same. What cannot mean the same is refused."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from qdup_spark import FeatureTable, Searcher, UserError, dedupe, load_config, load_model, score, train
from qdup_spark.featurizing.embeddings import embed_questions
from qdup_spark.featurizing.questions import distinct_questions
from qdup_spark.stages.featurize import read
from qdup_spark.training.drift import drift_of
from qdup_spark.training.seen import unseen_by
from tests.formats.make import EMBEDDED_PAIRS, NEW_PAIRS, embedding_sums, feature_means, matches, probabilities

FIXTURES = Path(__file__).parent / "v1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
TABLE_MANIFEST = "features/_qdup/manifest.json"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "stored")


@contextmanager
def edited(file):
    content = json.loads(file.read_text())
    yield content
    file.write_text(json.dumps(content))


def test_the_table_opens_in_spark_and_in_pandas_and_trains(spark, stored):
    table = FeatureTable.open(spark, stored / "features")
    assert feature_means(table) == pytest.approx(EXPECTED["feature_means"], nan_ok=True)
    assert len(pd.read_parquet(stored / "features")) == table.manifest.rows == 90
    assert table.resources.digests == table.manifest.definition.digests
    config = load_config(overrides={"model.kind": "embedding_net", "model.drop": "graph", "split.validation": 0.2})
    assert train(table, config).model.predict(NEW_PAIRS).probability.nunique() > 1


def test_the_model_gives_the_recorded_probabilities_for_raw_text(stored):
    found = load_model(stored / "model").predict(NEW_PAIRS).probability
    assert found.tolist() == pytest.approx(EXPECTED["text_probabilities"], abs=1e-4)
    assert found.std() > 0.01


def test_the_model_knows_its_table(spark, stored):
    model, table = load_model(stored / "model"), FeatureTable.open(spark, stored / "features")
    scored = score(model, table)
    assert {row.model_part for row in scored.collect()} == {"graph"}
    assert probabilities(scored) == pytest.approx(EXPECTED["graph_probabilities"], abs=1e-4)
    assert [max(drift.psi.values()) for drift in drift_of(table, model).values()] == [0]
    assert 0 < unseen_by(table.rows, model).count() < 20


def test_the_store_serves_its_embeddings_and_a_later_formats_are_not_read(spark, stored):
    (folder,) = (stored / "embeddings").glob("v1-*")
    later = shutil.copytree(folder, folder.with_name(f"v2-{EXPECTED['encoder']}"))
    for file in later.rglob("*.parquet"):
        file.write_bytes(b"another layout")
    questions = distinct_questions(read(spark.createDataFrame(EMBEDDED_PAIRS), load_config()).rows, 3)
    embeddings, encoded = embed_questions(questions, None, stored / "embeddings", EXPECTED["encoder"])
    assert (encoded, embedding_sums(embeddings)) == (0, EXPECTED["embedding_sums"])


def test_the_index_answers_as_it_did_and_takes_another_night(spark, stored):
    expected = json.loads((FIXTURES / "matches.json").read_text())
    assert matches(stored / "dedupe") == {name: pytest.approx(values, abs=1e-5) for name, values in expected.items()}
    new = spark.createDataFrame([(10, "where is my parcel?")], ["id", "question"])
    clusters = dedupe(new, stored / "next", previous=stored / "dedupe").clusters.orderBy("id").collect()
    assert [(row.id, row.cluster_id) for row in clusters] == [(7, 1), (8, 1), (9, 3), (10, 3)]

    with edited(stored / "dedupe/index/index.json") as content:
        content["format_version"] += 1
    with pytest.raises(UserError, match="newer qdup-spark"):
        Searcher(stored / "dedupe")


@pytest.mark.parametrize("file", [TABLE_MANIFEST, "model/model.json", "model/predictors/layout.json"])
def test_a_later_format_is_refused(spark, stored, file):
    with edited(stored / file) as content:
        content["format_version"] += 1
    with pytest.raises(UserError, match="newer qdup-spark"):
        score(stored / "model", FeatureTable.open(spark, stored / "features"))


def test_a_model_of_another_definition_is_refused(stored):
    with edited(stored / "model/model.json") as content:
        content["definition"]["families"]["fuzzy"]["columns"].reverse()
    with pytest.raises(UserError, match="another definition of the family 'fuzzy'"):
        load_model(stored / "model")


def test_a_table_of_another_definition_is_not_trained_on_and_its_values_are_not_scored(spark, stored):
    with edited(stored / TABLE_MANIFEST) as content:
        content["definition"]["families"]["fuzzy"]["version"] += 1
    table = FeatureTable.open(spark, stored / "features")
    with pytest.raises(UserError, match="another definition of the family 'fuzzy'"):
        train(table)

    model = load_model(stored / "model")
    negated = table.rows.withColumns({name: -table.rows[name] for name in table.manifest.columns})
    other = FeatureTable(negated, table.manifest, table.resources, None)
    scored = score(model, other, load_config(overrides={"score.part": "text"})).toPandas()
    assert scored.probability.tolist() == pytest.approx(model.predict(scored).probability.tolist(), abs=1e-4)
