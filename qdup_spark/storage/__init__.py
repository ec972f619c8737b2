"""Where inputs and outputs lie, on a disk or behind Hadoop, and how an output is published whole. No Spark import."""

from qdup_spark.storage.copies import local_copy
from qdup_spark.storage.editable import editable_files
from qdup_spark.storage.locations import Location, is_remote, locate, output_path, put, put_file, remove
from qdup_spark.storage.publish import check_output, finished, publishing
from qdup_spark.storage.remote import Remote
from qdup_spark.storage.scratch import scratch_beside, temporary_folder
from qdup_spark.storage.versions import published

__all__ = [
    "Location",
    "Remote",
    "check_output",
    "editable_files",
    "finished",
    "is_remote",
    "local_copy",
    "locate",
    "output_path",
    "published",
    "publishing",
    "put",
    "put_file",
    "remove",
    "scratch_beside",
    "temporary_folder",
]
