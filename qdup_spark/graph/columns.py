"""The features of a link as SQL, over the values of its two ends and of their anchors."""

from qdup_spark.features.graph import FAMILY
from qdup_spark.graph.rounds import DAMPING
from qdup_spark.schema import COMPONENT


def component_id() -> str:
    """The smallest hash in the component. An end with no anchor is isolated, or half of a lone pair."""
    return f"coalesce(src_component_smallest, least(src, src_anchor)) AS {COMPONENT}"


def feature_columns(isolated_share: float) -> list[str]:
    """The family's columns in its order. A blank question leaves all but the component's undefined."""
    src, dst = _of_question("src", isolated_share), _of_question("dst", isolated_share)
    common = "if(src = dst, src_degree, coalesce(common, 0))"
    of_pair = {
        **{f"{name}_min": f"least({src[name]}, {dst[name]})" for name in src},
        **{f"{name}_max": f"greatest({src[name]}, {dst[name]})" for name in src},
        "frequency_sum": "src_frequency + dst_frequency",
        "frequency_difference": "abs(src_frequency - dst_frequency)",
        "common_neighbours": common,
        "neighbour_jaccard": f"try_divide({common}, src_degree + dst_degree - {common})",
        "neighbour_overlap": f"try_divide({common}, least(src_degree, dst_degree))",
        "adamic_adar": "if(src = dst, NULL, coalesce(common_weight, 0))",  # A leaf would weigh 1 / ln(1).
    }
    size = "coalesce(src_component_nodes, src_degree + 1)"
    values = {
        **{name: f"if(dst IS NULL, NULL, {value})" for name, value in of_pair.items()},
        "component_size": size,
        "component_density": f"try_divide(coalesce(src_component_degrees, 2 * src_degree), {size} * ({size} - 1))",
    }
    return [f"coalesce(float({values[name]}), float('NaN')) AS {name}" for name in FAMILY.columns]


def _of_question(end: str, isolated_share: float) -> dict[str, str]:
    def by_degree(isolated: object, leaf: object, inner: str) -> str:
        return f"CASE {end}_degree WHEN 0 THEN {isolated} WHEN 1 THEN {leaf} ELSE {inner} END"

    reset = f"{1 - DAMPING}D"
    leaf_rank = f"coalesce({reset} + {DAMPING}D * {end}_rank / {end}_anchor_degree, 1)"
    # An isolated node hands its rank to all nodes evenly, which scales every rank alike.
    rank_scale = f"{1 / (1 - DAMPING * isolated_share)}D"
    return {
        "frequency": f"{end}_frequency",
        "degree": f"{end}_degree",
        "kcore": by_degree(0, 1, f"{end}_kcore"),
        "pagerank": f"{rank_scale} * {by_degree(reset, leaf_rank, f'{end}_rank')}",
        "neighbour_degree": by_degree(
            "NULL", f"coalesce({end}_anchor_degree, 1)", f"{end}_neighbour_degrees / {end}_degree"
        ),
        "triangles": by_degree(0, 0, f"coalesce({end}_triangles, 0)"),
    }
