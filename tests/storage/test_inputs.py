"""Inputs of every format and shape, on a disk and on S3, and tables of the catalog."""

import gzip
import io
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from qdup_spark import FeatureTable, UserError, load_model
from qdup_spark.config.input import InputSettings
from qdup_spark.io.csv_output import write_csv
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.io.records import NoRows
from qdup_spark.storage import locate, publishing, put, scratch_beside
from tests.features.helpers import read_example
from tests.storage.helpers import names

PAIRS = pd.DataFrame({"id": ["007", "8"], "q1": ["Où, déjà?", "Why"], "q2": ["Two\nlines", "No"], "label": ["1", "0"]})


def store(file, frame=PAIRS):
    content, text = io.BytesIO(), frame.to_csv(index=False)
    match file.suffix:
        case ".csv":
            content.write(text.encode("utf-16"))
        case ".gz":
            content.write(gzip.compress(text.encode()))
        case ".zip":
            with zipfile.ZipFile(content, "w") as archive:
                archive.writestr("pairs.csv", text)
        case ".jsonl":
            frame.to_json(content, orient="records", lines=True)
        case ".xlsx":
            frame.to_excel(content, index=False)
        case ".parquet":
            frame.to_parquet(content)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.getvalue())
    return file


@pytest.fixture
def read(spark, root):
    def read(*paths, **options):
        with scratch_beside(root / "out") as scratch:
            pairs = read_pairs(spark, stage_inputs(list(map(str, paths)), InputSettings(**options), scratch))
            return pairs.rows.toPandas().sort_values(["source", "source_row"])

    return read


def test_every_format(root, read):
    files = [store(root / f"a[1]/pairs.{suffix}") for suffix in ("csv", "csv.gz", "jsonl", "parquet", "xlsx", "zip")]
    found = read(*files)[["id", "question1", "question2", "is_duplicate"]]
    assert found.astype(str).to_numpy().tolist() == PAIRS.to_numpy().tolist() * len(files)


def test_dated_folders_and_globs(root, read):
    for day in ("2026-12-31", "2027-01-01", "2027-01-02"):
        store(root / f"typed/day={day}/part.parquet")
        store(root / f"text/day={day}/part.csv", PAIRS.assign(id=day))
    store(root / "text/day=2027-01-02/_temporary/part.csv")
    (root / "text/day=2026-12-31/empty.csv").write_text("")
    assert read(root / "typed").day.tolist()[::2] == ["2026-12-31", "2027-01-01", "2027-01-02"]
    assert read(root / "typed/day=2027-*").day.tolist()[::2] == ["2027-01-01", "2027-01-02"]
    assert read(root / "text/**/*.csv").id.tolist()[::2] == ["2026-12-31", "2027-01-01", "2027-01-02"]
    assert set(read(root / "text/day=2027-01-0[2-9]/").id) == {"2027-01-02"}
    with pytest.raises(UserError, match="does not exist"):
        read(root / "text/day=2028-*")
    with pytest.raises(NoRows):
        read(root / "text/*/empty.csv")


def test_a_folder_of_our_own_outputs_gives_their_current_versions(root, read):
    for day, text in [(1, "replaced"), (1, "first"), (2, "second")]:
        with publishing(root / f"days/day={day}", "features") as draft:
            store(draft / "part.parquet", PAIRS[:1].assign(id=text))
    for path in ("days", "days/*", "days/*/*.parquet"):
        assert read(root / path)[["id", "day"]].to_numpy().tolist() == [["first", "1"], ["second", "2"]]


def test_bad_rows_and_csv_output(spark, root, read):
    file = store(root / "pairs.csv", PAIRS.assign(label=["1", "maybe"]))
    assert len(read(file, bad_rows=str(root / "bad.csv"))) == 1
    assert f"{file},4,'maybe' is not a label" in (root / "bad.csv").read_text().replace('"', "").replace("''", "'")
    with pytest.raises(UserError, match="is an input"):
        read(root / "*.csv", bad_rows=str(root / "bad.csv"))
    with scratch_beside(root / "out.csv") as scratch:
        write_csv(spark.range(3).selectExpr("id", "-id place"), root / "out.csv", scratch, ["place"])
    assert (root / "out.csv").read_text() == "id\n2\n1\n0\n"
    assert not [name for name in names(root) if "scratch" in name]


def test_a_catalog_table_with_a_filter(spark, read, tmp_path):
    rows = spark.createDataFrame(pd.concat([PAIRS.assign(day=day, id=[day, day]) for day in (1, 2, 3)]))
    rows.write.partitionBy("day").saveAsTable("default.pairs", path=str(tmp_path / "table"))
    try:
        found = read("table:default.pairs", where="day >= 2 and label = '1'")
        assert sorted(zip(found.source, found.day, found.question1, strict=True)) == [
            ("table:default.pairs", day, PAIRS.q1[0]) for day in (2, 3)
        ]
        for name, where, message in [
            ("none", None, "catalog"),
            ("pairs", "dya = 1", "dya.*Check --where"),
            ("pairs", "day >", "Check --where"),
            ("pairs", "day > 3", "no rows where"),
        ]:
            with pytest.raises(UserError, match=message):
                read(f"table:{name}", where=where)
    finally:
        spark.sql("drop table default.pairs")


@pytest.mark.full
@pytest.mark.parametrize("root", ["s3"], indirect=True)
def test_a_feature_table_and_a_model_on_s3(spark, run, bucket, read, root):
    for _ in range(2):
        run.table.save(root / "features")
    table = FeatureTable.open(spark, str(root / "features"))
    assert table.rows.exceptAll(run.table.rows).isEmpty() and len(read(root / "features")) == table.manifest.rows
    assert table.embeddings.count() == run.table.embeddings.count()
    assert table.resources.digests == run.table.resources.digests

    with publishing(bucket / "model", "model") as draft:
        put(run.folder / "model", draft)
    pairs = read_example("test")[:3]
    expected = run.trained.model.predict(pairs).probability.tolist()
    assert load_model(str(bucket)).predict(pairs).probability.tolist() == expected
    code = (
        "import sys, pandas, qdup_spark as q; pairs = pandas.read_json(sys.stdin); model = q.load_model(sys.argv[1]);"
        "print(model.predict(pairs).probability.tolist(), 'pyspark' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code, str(bucket)], input=pairs.to_json(), text=True)
    assert said == f"{expected} False\n"


@pytest.mark.full
def test_mistakes_in_an_address(bucket):
    for address, message in [("s3a://no-such-bucket/a.csv", "bucket's name"), ("nothing://host/a.csv", "scheme")]:
        with pytest.raises(UserError, match=message):
            locate(address).exists()
