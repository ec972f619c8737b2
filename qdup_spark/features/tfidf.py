"""Overlap weighted by how rare each term is."""

import numpy as np

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides
from qdup_spark.text.frequencies import FREQUENCIES, Term


def compute(batch: PairBatch) -> Columns:
    tokenized, overlap = batch.tokenized, batch.word_overlap
    hashes, trigrams = tokenized.trigrams
    trigram_idf = batch.resources[FREQUENCIES].idf(Term.TRIGRAM, hashes)
    shared, left, right = overlap.totals(batch.idf)
    left_top, right_top = overlap.left_only.largest(batch.idf), overlap.right_only.largest(batch.idf)
    return {
        "tfidf_cosine": tokenized.word_bags.cosine(batch.left, batch.right, batch.idf),
        "tfidf_character_cosine": trigrams.cosine(batch.left, batch.right, trigram_idf),
        "idf_share": ratio(2 * shared, 2 * shared + left + right),
        "idf_containment": ratio(shared, shared + np.minimum(left, right)),
        "shared_idf_sum": shared,
        "shared_idf_top": overlap.shared.largest(batch.idf),
        **min_max("distinct_idf_sum", left, right),
        "distinct_idf_top_min": np.minimum(left_top, right_top),
        "distinct_idf_top_max": np.fmax(left_top, right_top),
    }


FAMILY = Family(
    "tfidf",
    {
        "tfidf_cosine": "Cosine of the TF-IDF vectors of the words",
        "tfidf_character_cosine": "Cosine of the TF-IDF vectors of the character trigrams within tokens",
        "idf_share": "Twice the shared words' IDF over both questions' IDF",
        "idf_containment": "The shared words' IDF over the lighter question's IDF",
        "shared_idf_sum": "Summed IDF of the shared words",
        "shared_idf_top": "Highest IDF of a shared word",
        **sides("distinct_idf_sum", "Summed IDF of the distinct words"),
        **sides("distinct_idf_top", "Highest IDF of a distinct word"),
    },
    compute,
    needs=(FREQUENCIES,),
    in_sample=("shared_idf_sum", "shared_idf_top"),
)
