"""The commands on a small help desk."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from qdup_spark import Searcher, UserError, dedupe, load_config, mine_pairs, search
from qdup_spark.config.corpus import CorpusSettings
from qdup_spark.io.corpus import CorpusLayout
from qdup_spark.matching.cells import Cells
from qdup_spark.matching.grouping import components
from tests.features.helpers import ROOT
from tests.retrieval.helpers import clusters_of, groups

TICKETS = ROOT / "examples" / "helpdesk_tickets.csv"
FOOTER = "This message is confidential and meant for the addressee only. Acme Ltd is registered in Wales, number 4711."
HOSTILE = '=HYPERLINK("x") <script>alert(1)</script>'
ROWS = [
    ("007", "Password", "How do I reset my password?", "acme"),
    ("b", "Password", "How can I reset my password?", "acme"),
    ("c", "PASSWORD ", "how do I  reset my password?", "acme"),
    ("d", "Password", "How do I reset my password?", "zenith"),
    ("e", "Password", "How do I reset my password?", ""),
    ("f", "Printer", "The printer jams on every page.", "acme"),
    ("g", "Invoice", "Invoice 20931 was charged twice.", "acme"),
    ("h", "Invoice", "Invoice 20932 was charged twice.", "acme"),
    ("i", HOSTILE, "The export fails.", "acme"),
    ("j", HOSTILE, "The export fails.", "acme"),
]


@pytest.fixture(scope="module")
def desk(qdup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    rows = [(key, title, f"Hi team,\n{body}\n{FOOTER}", customer) for key, title, body, customer in ROWS]
    book = openpyxl.Workbook()
    for row in [("id", "Title", "Body", "customer"), *rows, ("k", "", "", "acme"), ("l", "", " ", "acme")]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).data_type = "s"
    book.save(folder / "tickets.xlsx")
    summary = qdup("dedupe", "--input", folder / "tickets.xlsx", "--within", "customer", "--output", folder / "out")
    return SimpleNamespace(output=folder / "out", summary=summary)


def test_only_the_same_question_of_the_same_customer_matches(desk):
    clusters = clusters_of(desk.output)
    assert groups(clusters) == ["007bc", "ij"]
    assert len(clusters) == 12 and (desk.summary["empty"], desk.summary["questions"]) == (3, 7)
    assert clusters.Body["b"] == f"Hi team,\nHow can I reset my password?\n{FOOTER}"
    assert clusters.canonical_question["b"] == f"Password\n{clusters.Body['007']}"
    assert clusters.confidence[["i", "k"]].tolist() == [1, 1] and 0.75 < clusters.confidence["b"] < 1
    pairs = pd.read_parquet(desk.output / "pairs")
    assert len(pairs) == 15 and [{*pair} for pair in pairs[pairs.same_cluster][["id1", "id2"]].values] == [{"007", "b"}]


def test_a_workbook_comes_back_as_one_and_text_stays_text(desk):
    header, *rows = openpyxl.load_workbook(desk.output / "clusters.xlsx").active.iter_rows()
    assert [cell.value for cell in header[3:]] == [
        "customer",
        "cluster_id",
        "cluster_size",
        "canonical_question",
        "confidence",
    ]
    assert [row[0].value for row in rows[:5]] == ["007", "b", "c", "i", "j"]
    assert (rows[3][1].value, rows[3][1].data_type) == (HOSTILE, "s")
    page = (desk.output / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "registered in Wales" in page.split("Left out as")[1]


def test_search_stays_in_its_scope_and_needs_no_jvm(desk):
    script = "import sys; from qdup_spark.cli.main import main; main(sys.argv[1:]); assert 'pyspark' not in sys.modules"
    words = ["search", "--index", desk.output, "--within", "zenith", "I forgot my password"]
    printed = subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True, text=True).stdout
    assert [line.split()[2] for line in printed.splitlines()[1:-1]] == ["d"]
    searcher = Searcher(desk.output)
    assert searcher.search(f"My printer is jammed\n{FOOTER}", top=2, within="acme").id[0] == "f"
    assert searcher.search("password", within="nobody").empty and searcher.search(" ", within="acme").empty
    with pytest.raises(UserError, match="Give the customer"):
        searcher.search("password")


@pytest.fixture(scope="module")
def example(qdup, tmp_path_factory):
    output = tmp_path_factory.mktemp("example") / "out"
    qdup("dedupe", "--input", TICKETS, "--favour", "recall", "--output", output)
    tickets = pd.read_csv(TICKETS)
    linked = tickets.dropna()
    truth = components(len(tickets), linked.id.to_numpy() - 1001, linked.duplicate_of.to_numpy(int) - 1001)
    return SimpleNamespace(output=output, tickets=tickets, truth=truth)


def pairwise_f1(example, output, among=slice(None)):
    ours, truth = clusters_of(output).sort_values("source_row").cluster_id.to_numpy()[among], example.truth[among]
    found, wanted = (np.triu(names[:, None] == names, 1) for names in (ours, truth))
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())


def test_a_csv_comes_back_largest_cluster_first(example):
    sheet = pd.read_csv(example.output / "clusters.csv")
    assert sorted(sheet.id) == example.tickets.id.tolist() and sheet.cluster_size.is_monotonic_decreasing
    assert sheet.groupby("cluster_id").size().eq(sheet.groupby("cluster_id").cluster_size.first()).all()
    assert pairwise_f1(example, example.output) > 0.25


def test_labels_saved_from_a_spreadsheet_are_obeyed_kept_and_do_no_harm(qdup, example, tmp_path):
    output = shutil.copytree(example.output, tmp_path / "out")
    review = pd.read_csv(output / "review.csv")
    assert len(review) > 100 and not pd.concat([review.id1, review.id2]).duplicated().any()
    is_same = example.truth[review.id1 - 1001] == example.truth[review.id2 - 1001]
    review["is_duplicate"] = np.where(is_same, "Yes", "no ")
    review.loc[100:, "is_duplicate"] = ""
    review[::-1].to_csv(output / "review.csv", sep=";", decimal=",", index=False, encoding="cp1252", errors="replace")
    saved = (output / "review.csv").read_bytes()

    summary = qdup(
        "dedupe", "--input", TICKETS, "--favour", "recall", "--labels", output / "review.csv", "--output", output
    )
    assert (summary["labels"], summary["scored"]) == (100, 0)
    home = clusters_of(output).cluster_id.rename(int)
    assert (home[review.id1].to_numpy() == home[review.id2].to_numpy())[:100].tolist() == is_same[:100].tolist()
    assert any(Searcher(output).manifest.adjustment.weights)
    assert pairwise_f1(example, output) >= pairwise_f1(example, example.output)
    assert (output / "review.csv").read_bytes() == saved
    assert set(pd.read_csv(output / "review-2.csv").pair).isdisjoint(review.pair[:100])


def test_a_model_does_better_than_none_and_a_new_threshold_scores_nothing(qdup, run, example, tmp_path):
    words = ["dedupe", "--input", TICKETS, "--model", run.folder / "model", "--output", tmp_path / "out"]
    strict, loose = qdup(*words), qdup(*words, "--threshold", 0.33)
    assert strict["scored"] > 0 == loose["scored"] and strict["clustered"] < loose["clustered"]
    assert pairwise_f1(example, tmp_path / "out") > pairwise_f1(example, example.output)

    asked = ["I can't remember my password", "", "how to get a refund"]
    pd.DataFrame({"text": asked, "score": [1, 2, 3]}).to_csv(tmp_path / "new.csv", index=False)
    files = ["--input", tmp_path / "new.csv", "--output", tmp_path / "m.csv"]
    qdup("search", "--index", tmp_path / "out", "--top", 3, *files)
    matches, searcher = pd.read_csv(tmp_path / "m.csv", dtype={"match_id": str}), Searcher(tmp_path / "out")
    assert matches.input_score.tolist() == [1, 1, 1, 2, 3, 3, 3]
    one_by_one = pd.concat([searcher.search(asked[row], top=3) for row in (0, 2)])
    assert matches.match_id.dropna().tolist() == one_by_one.id.tolist()
    assert matches.probability.dropna().tolist() == pytest.approx(one_by_one.probability.tolist(), abs=1e-4)
    assert "password" in one_by_one.question.iloc[0]


@pytest.mark.full
def test_a_new_threshold_and_a_search_use_the_stored_cells(qdup, spark, tmp_path, monkeypatch):
    monkeypatch.setattr("qdup_spark.retrieval.sharding.EXACT_ROWS", 100)
    words, index = ["dedupe", "--input", TICKETS, "--output", tmp_path / "out"], tmp_path / "out" / "index"
    qdup(*words)
    cells, homes = (index / "centres.safetensors").read_bytes(), pd.read_parquet(index / "questions").set_index("id")
    monkeypatch.delattr(Cells, "train")
    assert qdup(*words, "--threshold", 0.3)["scored"] == 0
    assert (index / "centres.safetensors").read_bytes() == cells and homes.cell.nunique() > 10
    assert pd.read_parquet(index / "questions").set_index("id").cell.to_dict() == homes.cell.to_dict()
    matches = search(index, spark.createDataFrame(homes[["text"]][:20]), top=1).toPandas()
    assert sorted(matches.match_id) == sorted(homes.index[:20])


def test_a_small_corpus_leaves_the_sessions_settings_as_they_were(spark, desk):
    assert [spark.conf.get(f"spark.sql.{key}") for key in ("shuffle.partitions", "adaptive.enabled")] == ["2", "true"]


@pytest.mark.parametrize(
    ("names", "place"),
    [(["Created", "Ticket #", "Subject"], 1), (["Ticket #", "ID", "Subject"], 1), (["Ticket"], None)],
)
def test_a_usual_id_is_found_but_is_never_the_text(names, place):
    assert CorpusLayout.choose("tickets", names, CorpusSettings(), None).id == place


def test_the_python_functions_take_dataframes_and_a_flood_of_copies_is_one_question(spark, tmp_path):
    texts = spark.range(50_000).selectExpr("if(id < 3, concat('Topic number ', id), 'Is the site down?') AS text")
    found = dedupe(texts, tmp_path / "out", load_config("offline"))
    assert (found.manifest.counts.questions, found.manifest.counts.candidates) == (4, 6)
    assert sorted(row[1] for row in found.clusters.groupBy("cluster_id").count().collect()) == [1, 1, 1, 49_997]
    (match,) = search(tmp_path / "out", spark.createDataFrame([("is the site down",)], ["text"]), top=1).collect()
    assert match.match_question == "Is the site down?"


def test_links_become_pairs_that_train_without_the_graph(qdup, spark, example, tmp_path):
    summary = qdup("pairs", "--input", TICKETS, "--duplicate-of", "duplicate_of", "--output", tmp_path / "pairs.csv")
    pairs = pd.read_csv(tmp_path / "pairs.csv")
    assert (example.truth[pairs.id1 - 1001] == example.truth[pairs.id2 - 1001]).tolist() == (
        pairs.is_duplicate == 1
    ).tolist()
    assert summary["duplicates"] + summary["unusable"] == example.tickets.duplicate_of.count()
    assert summary["unusable"] < 5 and 2 < summary["others"] / summary["duplicates"] <= 4
    qdup("featurize", "--input", tmp_path / "pairs.csv", "--families", "length,graph", "--output", tmp_path / "F")
    assert "component_id" not in pd.read_parquet(tmp_path / "F")
    with pytest.raises(UserError, match="none of the 384 values"):
        mine_pairs(spark.createDataFrame(example.tickets.assign(duplicate_of=7)), "duplicate_of")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dedupe --input two.csv --output O", "cannot tell which column holds the text"),
        ("dedupe --input q.csv --output O --within shop", "no column 'shop'"),
        ("dedupe --input q.csv --output O --threshold 85", "dedupe.threshold=85"),
        ("dedupe --input q.csv --output O --full-export", "Name it with --previous"),
        ("dedupe --input q.csv --output O --previous .", "Make one with `qdup dedupe`"),
        ("dedupe --input q.csv --output O --labels q.csv", "needs the columns"),
        ("dedupe --input q.csv --output O --labels maybe.csv", "row 2: 'maybe' is not a label"),
        ("dedupe --input q.csv --output O --labels both.csv", "opposite label"),
        ("dedupe --input q.csv --output O --labels blank.csv", "has no label"),
        ("dedupe --input empty.csv --output O", "holds no rows"),
        ("search --index . why", "Make one with `qdup dedupe`"),
        ("search --index . --input q.csv", "go together"),
        ("pairs --input q.csv --duplicate-of link", "no column 'link'"),
    ],
)
def test_a_mistake_is_named(qdup, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    pairs = "question1,question2,is_duplicate\n"
    files = {"q": "id,question\n1,Why?\n", "two": "id,words\n1,Why not?\n", "empty": "id,question\n"}
    files |= {"maybe": f"{pairs}a,b,maybe\n", "both": f"{pairs}a,b,1\nb,a,0\n", "blank": f"{pairs}a,b,\n"}
    for name, content in files.items():
        (tmp_path / f"{name}.csv").write_text(content)
    assert message in qdup(*arguments.split(), code=2)
    assert not (tmp_path / "O").exists()
