import json

import numpy as np
import pandas as pd
import pytest

from qdup_spark import FeatureTable, UserError, featurize, load_config
from qdup_spark.schema import PAIR_COLUMNS
from tests.features.helpers import features, read_example

ROWS = pd.DataFrame(
    [
        ("007", "How do I reset my password?", "I forgot my password", "1", "a"),
        ("007", "How do I reset my password?", "I forgot my password", "1", "b"),
        ("8", "I forgot my password", "How do I reset my password?", "0", "c"),
        ("9", "", "n/a", "0", "d"),
        ("10", "", " ", "", "e"),
        ("11", "the log says " + "error 42 " * 400, "I forgot my password", "0", "f"),
    ],
    columns=["id", "question1", "question2", "is_duplicate", "wmd"],
)


def without_graph(store, **settings):
    families = [name for name in load_config().families if name != "graph"]
    return load_config(overrides={"families": families, "sentence.store": str(store), **settings})


def in_order(table, columns):
    return table.rows.toPandas().sort_values("id").reset_index(drop=True)[columns]


def test_one_row_per_input_row_in_pandas_and_spark(spark, tmp_path):
    rows = spark.createDataFrame(ROWS).withColumnRenamed("id", "ticket.id")
    table = featurize(rows, without_graph(tmp_path / "store"))
    table.save(tmp_path / "features [1]")
    stored = pd.read_parquet(tmp_path / "features [1]").sort_values("input_wmd").reset_index(drop=True)
    columns = table.manifest.columns
    assert list(stored.columns) == ["ticket.id", "input_wmd", *PAIR_COLUMNS, "truncated", *columns]
    assert stored["ticket.id"].tolist() == ROWS.id.tolist()
    assert stored.truncated.tolist() == [False] * 5 + [True]
    assert (table.manifest.truncated, table.manifest.encoded) == (1, 4)
    expected = features(
        list(table.manifest.definition.families), list(zip(ROWS.question1, ROWS.question2, strict=True))
    )
    pd.testing.assert_frame_equal(stored[columns], expected, check_exact=True)
    assert FeatureTable.open(spark, tmp_path / "features [1]").rows.where("isnan(wmd)").count() == 2


def test_order_sides_and_partitions_change_no_feature(spark, run):
    original = run.table.rows.toPandas()
    original["id"] = original.source + original.source_row.astype(str)
    shuffled = original[["id", "question2", "question1"]].sample(frac=1, random_state=1)
    table = featurize(spark.createDataFrame(shuffled).toDF("id", "question1", "question2").repartition(5))
    columns = table.manifest.columns
    expected = original.sort_values("id").reset_index(drop=True)[columns]
    pd.testing.assert_frame_equal(in_order(table, columns), expected, check_exact=True)
    assert table.manifest.definition == run.table.manifest.definition
    assert {"kcore_min", "kcore_max", "common_neighbours"} <= set(columns)


def test_a_second_run_encodes_only_new_questions_and_equals_a_fresh_one(spark, tmp_path):
    pairs, settings = read_example("train")[:200], {"families": ["sentence"]}
    old, everything = ({*rows.question1, *rows.question2} for rows in (pairs[:150], pairs))
    featurize(spark.createDataFrame(pairs[:150]), without_graph(tmp_path / "kept", **settings))
    second = featurize(spark.createDataFrame(pairs), without_graph(tmp_path / "kept", **settings))
    fresh = featurize(spark.createDataFrame(pairs), without_graph(tmp_path / "fresh", **settings))
    assert 0 < second.manifest.encoded == len(everything - old) < fresh.manifest.encoded == len(everything)
    columns = fresh.manifest.columns
    pd.testing.assert_frame_equal(in_order(second, columns), in_order(fresh, columns), check_exact=True)


def test_a_models_frequencies_are_reused_unchanged(spark, run):
    model = run.trained.model
    table = featurize(spark.createDataFrame(read_example("train")[:5]), model=model)
    assert table.manifest.definition.covers(model.manifest.definition)
    trained_on = run.table.rows.where("source = 'train' and id < 5").toPandas().sort_values("id")
    np.testing.assert_array_equal(in_order(table, "idf_share")[: len(trained_on)], trained_on.idf_share)


def test_the_offline_preset_downloads_nothing(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("QDUP_CACHE", str(tmp_path))
    config = load_config("offline", {"families": ["wmd"]})
    table = featurize(spark.createDataFrame(read_example("train")), config)
    assert [path.name for path in tmp_path.iterdir()] == ["vectors"]
    assert not list(tmp_path.rglob("tokenizer*"))
    means = table.rows.toPandas().groupby("is_duplicate").wmd_unit.count()
    assert means.sum() == 600


def test_a_table_of_a_later_format_is_refused(spark, run, tmp_path):
    manifest = json.loads((run.folder / "features" / "_qdup" / "manifest.json").read_text())
    (tmp_path / "_qdup").mkdir()
    (tmp_path / "_qdup" / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(UserError, match="newer"):
        FeatureTable.open(spark, tmp_path)
