import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from qdup_spark import dedupe, featurize, load_config, train

FORMS = ["How do I {} the {}?", "What is the way to {} the {}?", "I need to {} the {}", "Help me {} the {}, please"]
ACTIONS = "clean repair sell paint move rent insure".split()
KINDS = "red old blue small wooden broken shared spare".split()
THINGS = "boat desk piano fence laptop garage camera bicycle trailer printer".split()


@pytest.mark.full
def test_the_reranker_tells_neighbours_apart_and_leaves_the_text_part_alone(spark, tmp_path):
    """The labelled negatives are about other things altogether, so they teach nothing about near neighbours."""
    rng = np.random.default_rng(0)
    topics = [(action, f"{kind} {thing}") for action in ACTIONS for kind in KINDS for thing in THINGS]
    texts = np.array([[form.format(*topic) for form in FORMS] for topic in rng.permutation(topics)])
    known, unseen = texts[:400], texts[400:]
    pairs = [(row[a], row[b], 1) for row in known for a, b in ((0, 1), (1, 2), (2, 3), (0, 3))]
    pairs += [(*rng.choice(known.ravel(), 2), 0) for _ in range(1600)]
    quick = {"families": "token,sentence", "model.kind": "xgboost", "xgboost.rounds": 60, "rerank.fewest_labels": 1000}
    frame = spark.createDataFrame(
        [(str(a), str(b), y) for a, b, y in pairs], ["question1", "question2", "is_duplicate"]
    )
    table = featurize(frame, load_config(overrides=quick))
    model = train(table, load_config(overrides=quick), tmp_path / "model").model
    plain = train(table, load_config(overrides=quick | {"rerank.questions": 0})).model
    assert (list(model.parts), list(plain.parts)) == (["text", "rerank"], ["text"])

    corpus = spark.createDataFrame(list(enumerate(unseen.ravel().tolist())), ["id", "question"])
    found = dedupe(corpus, tmp_path / "out", model=model).pairs.toPandas()
    labels, probabilities = found.id1.astype(int) // 4 == found.id2.astype(int) // 4, model.predict(found).probability
    pd.testing.assert_series_equal(probabilities, plain.predict(found).probability)
    reranked, cosine, text = (average_precision_score(labels, by) for by in (found.score, found.cosine, probabilities))
    assert reranked > max(cosine, text, 0.95)

    pytest.importorskip("torch")
    with_vectors = quick | {"families": "token,word_vector,sentence"}
    config = load_config(overrides=with_vectors | {"rerank.kind": "siamese_dense", "siamese.epochs": 2})
    net = train(featurize(frame, config), config, tmp_path / "net").model
    found = dedupe(corpus, tmp_path / "by_net", model=net).pairs.toPandas()
    labels = found.id1.astype(int) // 4 == found.id2.astype(int) // 4
    assert type(net.parts["rerank"].predictor).__name__ == "Siamese"
    assert average_precision_score(labels, found.score) > max(average_precision_score(labels, found.cosine), 0.9)
