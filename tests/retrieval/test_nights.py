"""One folder, brought up to date night after night."""

import pandas as pd
import pytest

from tests.retrieval.helpers import clusters_of, groups

FIRST = {
    "a": "How do I reset my password?",
    "b": "How can I reset my password?",
    "c": "Where is my parcel?",
    "d": "Track a delivery",
    "e": "How do I close my account?",
    "f": "",
    "g": "Why is the printer so slow?",
}


@pytest.mark.full
def test_three_nights_a_rerun_and_a_night_with_nothing_new(qdup, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = tmp_path / "out"

    def night(rows, *options, code=0, **more):
        pd.DataFrame({"id": list(rows), "question": list(rows.values()), **more}).to_csv("tonight.csv", index=False)
        previous = ["--previous", output] if output.exists() else []
        summary = qdup("dedupe", "--input", "tonight.csv", "--output", output, *previous, *options, code=code)
        return summary if code else [summary[name] for name in ("new", "edited", "removed", "merged", "scored")]

    assert night(FIRST) == [7, 0, 0, 0, 15]
    first = clusters_of(output).cluster_id
    assert groups(clusters_of(output)) == ["ab"]

    # New rows alone, with a new column. Only the two new questions are scored: 2 * 6 + 1 pairs.
    new = {"h": "How could I reset my password?", "i": "where is my parcel?", "j": "Do you ship abroad?"}
    assert night(new, agent="x") == [3, 0, 0, 0, 13]
    second = clusters_of(output)
    assert groups(second) == ["abh", "ci"] and second.cluster_id[first.index].equals(first)
    assert second.cluster_id["j"] > first.max() and second.agent.dropna().index.sort_values().tolist() == list(new)

    # A full export, in which a is gone and b is edited; and a label that merges two clusters.
    export = {key: text for key, text in (FIRST | new).items() if key != "a"} | {"b": "How can I close my account?"}
    pd.DataFrame({"question1": [FIRST["c"]], "question2": [FIRST["d"]], "is_duplicate": 1}).to_csv("l.csv", index=False)
    assert night(export, "--full-export", "--labels", "l.csv")[:4] == [0, 1, 1, 1]
    third = clusters_of(output)
    assert groups(third) == ["be", "cdi"]
    assert third.cluster_id[list("hbdfg")].tolist() == first[list("aecfg")].tolist()
    merges = [[first["d"], first["c"]]]
    assert pd.read_parquet(output / "merges").to_numpy().tolist() == merges

    assert night(export, "--full-export") == [0, 0, 0, 0, 0]
    pd.testing.assert_frame_equal(clusters_of(output).sort_index(), third.sort_index(), check_like=True)

    (tmp_path / "gone.txt").write_text("c\nunknown\n")
    assert night({}, "--remove", "gone.txt") == [0, 0, 1, 0, 0]
    assert clusters_of(output).cluster_id.sort_index().equals(third.cluster_id.drop("c").sort_index())
    assert pd.read_parquet(output / "merges").to_numpy().tolist() == merges

    assert "would remove every row" in night({}, "--full-export", code=2)
    assert "2 have 'x'" in night({"x": "Why?", " x": "How?"}, code=2)
    assert "has no id column" in night({"x": "Why?"}, "--id", "none", code=2)
    assert len(clusters_of(output)) == 8


@pytest.mark.full
def test_a_label_parts_rows_that_read_the_same_and_ids_stay_small(qdup, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"id": list("abcd"), "question": ["Is US up?", "Is us up?", "Why?", "Why?"], "shop": 1, "city": 1}
    pd.DataFrame(rows).to_csv("q.csv", index=False)
    (tmp_path / "l.csv").write_text("question1,question2,is_duplicate\nIs US up?,Is us up?,no\n")
    words = ["dedupe", "--input", "q.csv", "--output", "out"]
    qdup(*words, "--within", "shop")
    assert groups(clusters_of(tmp_path / "out")) == ["ab", "cd"]
    assert "matched within shop" in qdup(*words, "--previous", "out", "--within", "city", code=2)
    qdup(*words, "--previous", "out", "--labels", "l.csv")
    assert clusters_of(tmp_path / "out").cluster_id.to_dict() == {"a": 1, "b": 5, "c": 3, "d": 3}
