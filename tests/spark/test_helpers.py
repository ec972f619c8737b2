import threading

import pytest
from pyspark.sql import functions as F

from qdup_spark.spark import in_parallel, is_local, materialize, ship, task_slots


def test_the_test_session_is_local_with_two_slots(spark):
    assert is_local(spark)
    assert task_slots(spark) == 2


def test_a_materialised_frame_is_computed_once(spark):
    frame = materialize(spark.range(3).select(F.expr("reflect('java.util.UUID', 'randomUUID')")))
    assert frame.collect() == frame.collect()


def test_branches_run_at_once_in_the_callers_session_and_job_group(spark):
    both_started = threading.Barrier(2, timeout=60)

    def branch(result):
        both_started.wait()
        assert spark._jvm.SparkSession.getActiveSession().get().equals(spark._jsparkSession)
        return result, spark.sparkContext.getLocalProperty("test.property")

    spark.sparkContext.setLocalProperty("test.property", "inherited")
    assert in_parallel(spark, lambda: branch(1), lambda: branch(2)) == [(1, "inherited"), (2, "inherited")]


def test_the_first_error_does_not_wait_for_other_branches(spark):
    released = threading.Event()
    with pytest.raises(ZeroDivisionError):
        in_parallel(spark, released.wait, lambda: 1 / 0)
    released.set()


def test_local_spark_reads_a_shipped_folder_in_place(spark, tmp_path):
    assert ship(spark, tmp_path, "in-place").path() == tmp_path
