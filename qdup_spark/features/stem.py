"""Overlap of the words' stems, so that "install" matches "installing"."""

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides
from qdup_spark.features.fuzzy import compare
from qdup_spark.text.frequencies import FREQUENCIES, Term


def compute(batch: PairBatch) -> Columns:
    tokenized, frequencies = batch.tokenized, batch.resources[FREQUENCIES]
    vocabulary, stem_of = tokenized.stemming
    shared, left, right = batch.stem_overlap.totals()
    smaller, larger = np.minimum(left, right), np.maximum(left, right)
    share_of_questions = frequencies.count(Term.STEM, vocabulary.hashes) / max(frequencies.documents, 1)
    common, left_common, right_common = batch.stem_overlap.totals(share_of_questions)
    weight, left_weight, right_weight = batch.stem_overlap.totals(frequencies.idf(Term.STEM, vocabulary.hashes))
    spelt = batch.both_lists(tokenized.cut(vocabulary.spell(tokenized.prefix_words.map(stem_of).sorted())))
    return {
        "stem_share": ratio(2 * shared, 2 * shared + left + right),
        "stem_tversky": ratio(shared, shared + 0.8 * smaller + 0.2 * larger),
        **min_max("distinct_stems", left, right),
        "shared_stem_frequency": ratio(common, shared),
        "distinct_stem_frequency": ratio(left_common + right_common, left + right),
        "stem_weighted_difference": ratio(left_weight + right_weight, weight + left_weight + right_weight),
        "stem_edit_distance": compare(*spelt, Levenshtein.distance),
        "stem_sort_ratio": np.where(shared + larger > 0, 100 * compare(*spelt, Indel.normalized_similarity), np.nan),
    }


FAMILY = Family(
    "stem",
    {
        "stem_share": "Twice the shared stems over both questions' stems",
        "stem_tversky": "Tversky index, weighing the side with fewer unshared stems 0.8 and the other 0.2",
        **sides("distinct_stems", "Stems that the other question lacks"),
        "shared_stem_frequency": "Mean share of the corpus's questions that hold a shared stem",
        "distinct_stem_frequency": "Mean share of the corpus's questions that hold an unshared stem",
        "stem_weighted_difference": "Summed IDF of the unshared stems over that of all stems",
        "stem_edit_distance": "Levenshtein distance between the sorted stems, in characters",
        "stem_sort_ratio": "Token-sort ratio of the stems, 0 to 100",
    },
    compute,
    needs=(FREQUENCIES,),
    in_sample=("shared_stem_frequency", "distinct_stem_frequency"),
)
