"""Files as people have them, read without Spark."""

import csv
import gzip
import io
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.tables import open_table

HEADER = ["id", "question1", "question2", "is_duplicate"]
ROWS = [
    ["007", "Où est le café, déjà?", 'He said "no"; why?', "1"],
    ["008", "n/a", "null", "0"],
    ["009", "Two\nlines, here", "Is it in C:\\, or in D:\\", "0"],
    ["010", "None", "", ""],
]
TOP = "id,question1,question2,is_duplicate\n"
BY_POSITION = {"question1": 1, "question2": 2}
SHARED = Path(__file__).parents[3] / "shared" / "data"


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = as_csv([HEADER, *ROWS])


@pytest.fixture
def write(tmp_path):
    def write(content, name="pairs.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(path, **options):
    """The staged input and its rows."""
    with tempfile.TemporaryDirectory() as scratch:
        [staged] = stage_inputs([str(path)], InputSettings(**options), Path(scratch))
        rows = pq.read_table(staged.table.folder).to_pylist()
    assert [row.pop("source_row") for row in rows] == list(range(1, staged.table.rows + 1))
    return staged, [list(row.values()) for row in rows]


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


SAVED_AS = {
    "my données [1].csv": CLEAN,
    "semicolons.csv": as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs.txt": as_csv([HEADER, *ROWS], delimiter="\t"),
    "all_quoted.csv": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "empty_rows.csv": as_csv([[], HEADER, ROWS[0], [], [""] * 4, *ROWS[1:], []]),
    "title.csv": "Export of May, all queues\n\n" + CLEAN,
    "padded_title.csv": "Export,May,,\n" + CLEAN,
    "pairs.csv.gz": gzip.compress(CLEAN.encode()),
    "pairs.csv.zip": zipped(**{"pairs.csv": CLEAN, "__MACOSX/._pairs.csv": "x"}),
    "pairs.jsonl": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS),
    "pairs.xlsx": workbook(Pairs=[["Export"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_rows(write, name):
    staged, rows = read(write(SAVED_AS[name], name))
    assert (staged.table.names, rows) == (HEADER, ROWS)
    assert (staged.labels.labelled, staged.labels.duplicates) == (3, 1)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text("ab é中😀,;|\t\n\"'\\", max_size=12)] * 2), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives(pairs, delimiter, encoding):
    rows = [[str(number), *pair, "1"] for number, pair in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.csv")
        path.write_bytes(as_csv([HEADER, *rows], delimiter=delimiter).encode(encoding))
        assert read(path)[1] == rows


def test_bare_quotes_in_a_tab_file_do_not_join_rows(write):
    rows = [["1", '"Open quote', "b", "1"], ["2", 'closed later"', '"Whole"', "0"]]
    assert read(write("".join("\t".join(row) + "\n" for row in [HEADER, *rows]), "bare.tsv"))[1] == rows


@pytest.mark.parametrize("delimiter", ";\t")
def test_the_commas_of_prose_are_no_delimiters(write, delimiter):
    rows = [["Well, if it fails, what then?", "It failed, so, now what?"], ["One, two, or three?", "Red, or blue?"]]
    assert read(write(as_csv(rows, delimiter=delimiter)), **BY_POSITION)[1] == rows


def test_a_space_after_every_delimiter_is_padding(write):
    assert read(write('q1, q2\nWhy?, "Over 1,000?"\n'))[1] == [["Why?", "Over 1,000?"]]
    assert read(write("q1,q2\nWhy?, How?\n"))[1] == [["Why?", " How?"]]


def test_sparks_backslash_escapes_are_an_option(write):
    path = write(TOP + '1,"say \\"hi\\" now",b,1\n')
    with pytest.raises(UserError, match=r"row 2.*input.quotes=backslash"):
        read(path)
    assert read(path, quotes="backslash")[1][0][1] == 'say "hi" now'


def test_the_first_accent_may_come_late(write):
    text = TOP + "1,plain question,another plain question,0\n" * 10_000 + "2,café,l’été,1\n"
    assert read(write(text.encode("cp1252")))[1][-1] == ["2", "café", "l’été", "1"]


def test_another_encoding_is_refused_until_named(write):
    path = write((TOP + "1,我怎么才能重新设置密码,忘记了登录密码应该怎么办,1\n" * 5).encode("gbk"))
    with pytest.raises(UserError, match=r"input\.encoding"):
        read(path)
    assert read(path, encoding="gbk")[1][0][1] == "我怎么才能重新设置密码"


@pytest.mark.parametrize(
    ("header", "first", "second", "label"),
    [
        (" Label , SENTENCE1 , Sentence 2 ,x,y", (1,), (2,), 0),
        ("x,text_a,text_b,y,z", (1,), (2,), None),
        ("title1,body1,title2,body2,duplicate", (0, 1), (2, 3), 4),
    ],
)
def test_usual_headers_need_no_options(write, header, first, second, label):
    layout = read(write(f"{header}\n1,1,1,1,1\n"))[0].layout
    assert (layout.question1, layout.question2, layout.label) == (first, second, label)


def test_a_first_row_is_never_lost_as_a_header(write):
    assert len(read(write("Why is it?,How is it?\nWho is it?,What is it?\n"), **BY_POSITION)[1]) == 2
    unclear = write("red apple,green apple\nblue car,fast car\n")
    with pytest.raises(UserError, match=r"row 1: cannot tell.*--no-header"):
        read(unclear, **BY_POSITION)
    assert len(read(unclear, header=False, **BY_POSITION)[1]) == 2
    assert read(unclear, header=True, **BY_POSITION)[1] == [["blue car", "fast car"]]


@pytest.mark.parametrize(
    ("values", "options", "duplicates"),
    [
        (["1.0", " TRUE", "Yes", "0.0", "false", "no"], {}, 3),
        (["same", "other", "Same"], {"positive": "same"}, 2),
        (["same", "other", "unsure"], {"positive": "same", "negative": "other,unsure"}, 1),
        (["0", "1", "1"], {"positive": 0}, 1),
    ],
)
def test_labels(write, values, options, duplicates):
    labels = read(write(TOP + "".join(f"1,a,b,{value}\n" for value in [*values, ""])), **options)[0].labels
    assert (labels.labelled, labels.duplicates) == (len(values), duplicates)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "holds no rows"),
        (TOP, {}, "holds no rows"),
        (CLEAN + "5,a,b,maybe\n", {}, "row 7: 'maybe' is not a label"),
        (CLEAN + "5,a, b,c,1\n", {}, "row 7: the table has 4 fields, but this row has 5"),
        (CLEAN + '5,"a,b,1\n6,a,b,1\n', {}, "row 7: a quoted field is not closed"),
        (CLEAN + TOP, {}, "row 7: it repeats the header"),
        (CLEAN.encode() + b"5,caf\xe9,b,1\n", {}, "row 7: it holds a broken character"),
        (CLEAN + f"5,{'a' * 101},b,1\n", {"max_field_characters": 100}, "row 7: 'question1' is over 100 characters"),
        (CLEAN + "a" * (1 << 21), {"max_field_characters": 100}, "row 7: the line is over"),
        (TOP + "1,a,b,same\n2,a,b,other\n3,a,b,smae\n", {"positive": "same"}, "row 4: both 'other' and 'smae'"),
        (CLEAN, {"question1": "titel"}, "no column 'titel'. Give --question1 one of: 1 'id'"),
        (CLEAN, {"label": "verdict"}, "no column 'verdict'"),
        (CLEAN, {"question1": 3}, "both questions are 'question2'"),
        ("id,left,right\n1,a,b\n", {}, "--question1 and --question2"),
        ("question1,question1,question2\na,b,c\n", {}, "positions 1 and 2"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_mistakes_name_the_file_and_the_cause(write, content, options, message):
    with pytest.raises(UserError, match=f"pairs.csv.*{message}"):
        read(write(content), **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        ("two.zip", zipped(a=CLEAN, b=CLEAN), "must hold one file"),
        ("text.xlsx", CLEAN, "cannot be read"),
        ("text.parquet", CLEAN, "cannot be read as one Parquet"),
        ("old.xls", "x", r"\.xlsx"),
        ("array.json", "[{}]", "JSON Lines"),
        ("cut.jsonl", '{"q1": "a", "q2": "b"}\n{"q1"', "row 2: it is not JSON"),
        ("half.jsonl", '{"q1": "\\ud83d", "q2": "b"}', "row 1: it holds a broken character"),
    ],
    ids=lambda value: "",
)
def test_unreadable_files(write, name, content, message):
    with pytest.raises(UserError, match=message):
        read(write(content, name))


def test_missing_files_and_uris(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read(tmp_path / "none.csv")
    with pytest.raises(UserError, match="holds a password") as error:
        read("s3a://key:se/cret@bucket/pairs.csv")
    assert "cret" not in str(error.value)


def test_bad_rows_are_set_aside_and_take_no_good_row_with_them(write, tmp_path):
    path = write(TOP + '1,"open,b,1\n2,a,b,1\n3,"a",b,0\n4,a,b\n5,a,b,maybe\n6,a,b,0\n')
    for _ in range(2):  # A rerun replaces the file.
        staged, rows = read(path, bad_rows=tmp_path / "bad.csv")
    assert [row[0] for row in rows] == ["2", "3", "6"]
    assert (staged.set_aside, staged.labels.labelled) == (3, 3)
    aside = [(row["row"], row["text"]) for row in csv.DictReader((tmp_path / "bad.csv").read_text().splitlines())]
    assert aside == [("2", '1,"open,b,1'), ("5", "4,a,b"), ("6", "5,a,b,maybe")]
    with pytest.raises(UserError, match="is an input"):
        read(path, bad_rows=path)


def test_sheets(write):
    path = write(workbook(Notes=[["Read me"]], Pairs=[HEADER, [7, "a", "b", True], [8.0, 2.5, "b"]]), "book.xlsx")
    with pytest.raises(UserError, match=r"Notes, Pairs.*--sheet"):
        read(path)
    assert read(path, sheet="pairs")[1] == [["7", "a", "b", "TRUE"], ["8", "2.5", "b", ""]]


def test_a_json_key_may_appear_late(write):
    path = write('{"q1": "a", "q2": null}\n{"q2": "c", "q1": 5, "label": true}\n', "late.jsonl")
    assert read(path)[1] == [["a", "", ""], ["5", "c", "true"]]


def test_a_folder_or_glob_is_one_input(write, tmp_path):
    write("q2,q1\nd,c\n", "parts/part10.csv")
    write("q1,q2\na,b\n", "parts/part2.csv")
    write("", "parts/_SUCCESS")
    assert read(tmp_path / "parts")[1] == read(tmp_path / "parts/*.csv")[1] == [["a", "b"], ["c", "d"]]
    write(CLEAN, "parts/part11.csv")
    with pytest.raises(UserError, match=r"part11\.csv has other columns"):
        read(tmp_path / "parts")


def test_parquet_labels_are_checked(tmp_path):
    pq.write_table(pa.table({"q1": ["a", "b"], "q2": ["c", "d"], "label": [1.0, 0.5]}), tmp_path / "pairs.parquet")
    with pytest.raises(UserError, match=r"row 2: '0\.5' is not a label"):
        read(tmp_path / "pairs.parquet")


@pytest.mark.parametrize("name", ["corpus.txt", "corpus.csv"])
def test_a_table_of_one_column(write, name):
    questions = ["Why is it so?", "Well, is it?", "How do I log in?", "What is a VPN?"]
    text = "\n".join(["question", *questions]) if name.endswith("txt") else as_csv(zip(["question", *questions]))
    table = open_table(str(write(text, name)), InputSettings())
    assert (table.names, [columns[0].to_pylist() for columns in table.checked()]) == (["question"], [questions])


def test_staging_and_csv_writing_import_no_spark():
    code = "import sys, qdup_spark.io.inputs, qdup_spark.io.csv_output; sys.exit('pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data sets")
@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("other/medical.csv", {"question1": 2, "question2": 3, "label": 4}, 3048),
        ("other/mrpc.txt", {"label": "Quality"}, 4076),
        ("other/mrpc.txt", {"question1": 4, "question2": 5, "label": 1}, 4076),
        ("other/paws.tsv", {}, 8000),
        ("other/lcqmc.txt", {**BY_POSITION, "label": 3}, 8802),
        ("other/askubuntu.tsv", {"question1": 2, "question2": 3, "label": 1, "positive": "duplicate"}, 1000),
    ],
)
def test_public_data_sets(name, options, rows):
    staged, _ = read(SHARED / name, **options)
    assert staged.table.rows == staged.labels.labelled == rows
