import math

import networkx as nx
import pandas as pd
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from qdup_spark.features.graph import FAMILY
from qdup_spark.graph import stage, tuning
from qdup_spark.schema import COMPONENT, HASH1, HASH2
from qdup_spark.spark import materialize
from tests.graph.oracle import assert_matches_networkx, computed, in_row_order, pairs_frame
from tests.graph.shapes import as_pairs, compact_shapes, long_shapes

PAIRS = as_pairs(compact_shapes(seed=1), seed=1)


@pytest.fixture(scope="module")
def frame(spark):
    return pairs_frame(spark, PAIRS)


@pytest.fixture(scope="module")
def features(frame):
    return computed(frame)


def test_random_shapes_match_networkx(features):
    assert_matches_networkx(features, PAIRS)


def test_long_shapes_and_a_hub_match_networkx(spark):
    hub = nx.wheel_graph(3000)
    nx.add_star(hub, [0, *range(3000, 8000)])
    nx.add_path(hub, [0, *range(8000, 8200)])
    pairs = as_pairs([hub, *long_shapes(), *compact_shapes(seed=2)], seed=2)
    assert_matches_networkx(computed(pairs_frame(spark, pairs)), pairs)


def test_swapping_shuffling_and_many_tasks_change_no_value(frame, features, monkeypatch):
    monkeypatch.setattr(tuning, "ROWS_PER_TASK", len(PAIRS) // 2 + 1)
    swapped = frame.select("row", F.col(HASH2).alias(HASH1), F.col(HASH1).alias(HASH2))
    shuffled = materialize(swapped.repartition(3).sortWithinPartitions(F.rand(0)))
    pd.testing.assert_frame_equal(computed(shuffled), features, check_exact=True)


def test_components_alone_are_the_same(frame, features):
    alone = in_row_order(stage.with_graph_features(frame, stage.component_ids(frame)))
    pd.testing.assert_frame_equal(alone, features[[COMPONENT]])


def test_no_pairs_give_no_rows_and_leave_the_session_alone(spark):
    frame = pairs_frame(spark, [])
    before = set(spark.sql("SET").collect())
    result = stage.graph_features(frame)
    assert result.columns == [*stage.KEY, COMPONENT, *FAMILY.columns]
    assert result.count() == 0
    assert result.sparkSession is spark is SparkSession.builder.getOrCreate()
    assert set(spark.sql("SET").collect()) == before


def test_only_blank_questions_give_one_row_of_nan(spark):
    (row,) = stage.graph_features(pairs_frame(spark, [(None, None)] * 2)).collect()
    assert row[COMPONENT] is None
    assert all(math.isnan(row[name]) for name in FAMILY.columns)
