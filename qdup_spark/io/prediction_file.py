"""Reads a file of predictions back, and writes other predictions in its shape."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.csv_output import write_csv
from qdup_spark.io.frames import column, read_staged
from qdup_spark.io.names import distinct, find_column, listing
from qdup_spark.io.staging import StagedTable, stage_table
from qdup_spark.io.tables import open_table
from qdup_spark.schema import LABEL, PREDICTED, PROBABILITY, RANK_SCORE, SOURCE_ROW
from qdup_spark.storage import Location


@dataclass(frozen=True)
class PredictionFile:
    table: StagedTable
    names: list[str]
    """For its columns in Spark: distinct, and with the probability under its usual name."""
    is_submission: bool

    @classmethod
    def stage(cls, path: str, settings: InputSettings, scratch: Location) -> "PredictionFile":
        table = open_table(path, settings.model_copy(update={"header": "yes"}), scratch=scratch)
        place = find_column(table.names, PROBABILITY, path)
        is_submission = place is None and table.names[1:] == [LABEL]
        if place is None and not is_submission:
            raise UserError(
                f"{path} holds no predictions: its columns are {listing(table.names)}. Give a file that `qdup score` "
                f"wrote, with a column '{PROBABILITY}', or a submission of an id and '{LABEL}'."
            )
        names = distinct(table.names, taken=(SOURCE_ROW, PROBABILITY, RANK_SCORE))
        names[1 if place is None else place] = PROBABILITY
        staged = stage_table(table, scratch)
        table.require_rows(staged.rows)
        return cls(staged, names, is_submission)

    def frame(self, spark: SparkSession) -> DataFrame:
        return read_staged(spark, self.table).toDF(*self.names, SOURCE_ROW)

    def write_like(self, rows: DataFrame, path: str, scratch: Location) -> None:
        given = dict(zip(self.names, self.table.names, strict=True))
        given |= {PROBABILITY: LABEL if self.is_submission else PROBABILITY}
        if self.is_submission:
            rows = rows.drop(PREDICTED)
        shown = [column(name).alias(given.get(name, name)) for name in rows.columns if name != SOURCE_ROW]
        write_csv(rows.select(*shown, SOURCE_ROW), path, scratch, [SOURCE_ROW])
