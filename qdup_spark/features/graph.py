"""The `graph` family: where a pair sits among all pairs. Nodes are distinct texts; `qdup_spark.graph` computes it."""

from qdup_spark.features.family import Family, sides

FAMILY = Family(
    "graph",
    {
        **sides("frequency", "How often the question occurs, in either column of any input"),
        "frequency_sum": "Sum of the two frequencies",
        "frequency_difference": "Absolute difference of the two frequencies",
        **sides("degree", "Other distinct questions that the question is paired with"),
        **sides("kcore", "Core number, the largest k such that the question lies in a subgraph of minimum degree k"),
        **sides("pagerank", "PageRank with damping 0.85, scaled so that the mean question has 1"),
        **sides("neighbour_degree", "Mean degree of the question's neighbours"),
        **sides("triangles", "Triangles that the question is a corner of"),
        "common_neighbours": "Questions that are paired with both",
        "neighbour_jaccard": "Common neighbours over all neighbours of either question",
        "neighbour_overlap": "Common neighbours over the smaller degree",
        "adamic_adar": "Sum of 1 / ln(degree) over the common neighbours",
        "component_size": "Questions in the pair's connected component",
        "component_density": "Share of the possible edges that the pair's component has",
    },
    compute=None,
)
