import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from qdup_spark import FeatureTable, UserError, featurize, load_config, load_model, score
from qdup_spark.io.predictions import write_predictions
from qdup_spark.progress import Stopwatch
from qdup_spark.stages.score import score_pairs
from qdup_spark.training.procedure import fit_model
from qdup_spark.training.splits import KEY, pair_key
from tests.features.helpers import read_example


@pytest.fixture(scope="module")
def model(run):
    return load_model(run.folder / "model")


def assert_scored_by_the_text_part(model, scored):
    assert set(scored.model_part) == {"text"}
    in_process = model.predict(scored)
    np.testing.assert_allclose(scored.probability, in_process.probability, atol=1e-6)
    assert scored.predicted.tolist() == in_process.predicted.tolist()


def test_only_inputs_tied_into_the_training_graph_get_the_graph_part(run, model):
    scored = score(model, run.table).withColumn(KEY, pair_key()).toPandas()
    assert scored.groupby("source").model_part.agg(set).to_dict() == {
        "train": {"graph"},
        "tied": {"graph"},
        "unrelated": {"text"},
    }
    assert_scored_by_the_text_part(model, scored[scored.source == "unrelated"])
    reported = run.trained.evaluation.held_out.merge(scored[scored.source == "train"], on=KEY)
    assert len(reported) > 100
    np.testing.assert_allclose(reported.probability, reported.probability_graph, atol=1e-6)


def test_part_overrides(run, model):
    assert_scored_by_the_text_part(
        model, score(model, run.table, load_config(overrides={"score.part": "text"})).toPandas()
    )
    forced = score_pairs(
        model, run.table, load_config(overrides={"score.part": "graph"}), Stopwatch(), prepared=run.trained.data
    )
    assert set(forced.parts.values()) == {"graph"}


def test_a_table_of_other_resources_is_featurized_again(spark, model):
    config = load_config(overrides={"families": ["tfidf"], "text.remove_stop_words": False})
    table = featurize(spark.createDataFrame(read_example("test")), config)
    assert_scored_by_the_text_part(model, score(model, table).toPandas())


def test_another_graph_gets_the_text_part(run, model):
    assert set(score(model, run.table.sample(200, seed=0)).toPandas().model_part) == {"text"}


def test_other_inputs_keep_their_columns(spark, model, tmp_path):
    rows = [("007", "=1+1", "Reset my password", "mine", "x"), ("8", "", "n/a", "too", "y")]
    frame = spark.createDataFrame(rows, ["Ticket", "Text_A", "Text_B", "probability", "source"])
    config = load_config(overrides={"score.threshold": 0})
    write_predictions(score_pairs(model, frame, config, Stopwatch()).pairs, tmp_path / "out.csv", tmp_path)
    written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    own = ["Ticket", "Text_A", "Text_B", "input_probability", "source"]
    assert list(written.columns) == [*own, "probability", "predicted", "model_part"]
    assert written[own].to_numpy().tolist() == [["007", "'=1+1", *rows[0][2:]], list(rows[1])]
    assert written.predicted.tolist() == ["1", "1"]


def test_a_kaggle_test_file_gives_a_submission_in_input_order(spark, model, tmp_path):
    test = read_example("test").sample(frac=1, random_state=0)
    inputs = {"train": spark.createDataFrame(read_example("train")[:9]), "test": spark.createDataFrame(test)}
    scored = score_pairs(model, inputs, load_config(), Stopwatch()).pairs
    assert scored.rows.where(F.col("source") == "train").count() == 9
    write_predictions(scored, tmp_path / "out.csv", tmp_path)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written.columns) == ["test_id", "is_duplicate"]
    assert written.test_id.tolist() == test.test_id.tolist()
    np.testing.assert_allclose(written.is_duplicate, model.predict(test).probability, atol=1e-6)


def test_a_model_without_text_features_refuses_new_pairs(run):
    config = load_config(overrides={"model.families": "known_links", "model.kind": "logistic", "linear.iterations": 5})
    with pytest.raises(UserError, match="no text features"):
        fit_model(run.table, config, Stopwatch()).model.predict(read_example("test"))


def test_a_session_with_sparks_own_200_partitions_gets_few_tasks(spark, run, model):
    notebook = spark.newSession()
    notebook.conf.set("spark.sql.shuffle.partitions", "200")
    before = max(spark.sparkContext.statusTracker().getJobIdsForGroup(), default=-1)
    assert score(run.folder, FeatureTable.open(notebook, run.folder / "features")).count() == 670
    tracker = spark.sparkContext.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in tracker.getJobIdsForGroup() if job > before]
    assert max(info.numTasks for job in jobs for stage in job.stageIds if (info := tracker.getStageInfo(stage))) < 20
