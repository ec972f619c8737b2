"""What the labels of other pairs say about a pair. Computed at training time, out of fold."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from qdup_spark.features.adjacency import Adjacency
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides
from qdup_spark.text.ragged import Floats, Ints


def compute(graph: Adjacency, chosen: Ints, labels: Floats) -> Columns:
    """The chosen edges' features. `labels` is NaN for every edge whose label they may not know, their own included."""
    is_duplicate, is_other = labels == 1, labels == 0
    duplicates, others = is_duplicate.astype(np.float64), is_other.astype(np.float64)
    links = sparse.coo_matrix((duplicates[is_duplicate], tuple(graph.ends[:, is_duplicate])), (graph.nodes,) * 2)
    count, group_of = connected_components(links, directed=False)
    groups = group_of.astype(np.int64)[graph.ends]
    group_pair = groups.min(axis=0) * count + groups.max(axis=0)
    conflicts, own_pair = np.sort(group_pair[is_other]), group_pair[chosen]
    own_duplicates, own_others = graph.side_sums(chosen, duplicates), graph.side_sums(chosen, others)
    via_duplicates, via_others, via_any = (graph.paths(chosen, w)[1] for w in (duplicates, others, duplicates + others))
    return {
        "linked_by_duplicates": groups[0, chosen] == groups[1, chosen],
        "groups_conflicts": conflicts.searchsorted(own_pair, "right") - conflicts.searchsorted(own_pair),
        "common_duplicates": via_duplicates,
        "common_non_duplicates": via_others,
        "common_mixed": via_any - via_duplicates - via_others,
        **min_max("known_duplicates", *own_duplicates),
        **min_max("known_non_duplicates", *own_others),
        **min_max("group_size", *np.bincount(group_of)[groups[:, chosen]]),
        "known_duplicate_share": ratio(own_duplicates.sum(axis=0), (own_duplicates + own_others).sum(axis=0)),
    }


FAMILY = Family(
    "known_links",
    {
        "linked_by_duplicates": "1 if a chain of known duplicates joins the two questions",
        "groups_conflicts": "Known non-duplicates between the two questions' groups of duplicates",
        "common_duplicates": "Questions known to be duplicates of both",
        "common_non_duplicates": "Questions known to be duplicates of neither",
        "common_mixed": "Questions known to be a duplicate of one and not of the other",
        **sides("known_duplicates", "The question's known duplicates"),
        **sides("known_non_duplicates", "The question's known non-duplicates"),
        **sides("group_size", "Questions in the question's group of duplicates"),
        "known_duplicate_share": "Share of duplicates among both questions' labelled pairs",
    },
    compute=None,
)
