"""One GraphFrames Pregel program for PageRank, core numbers and component labels. Rounds are the cost, so they share."""

from graphframes import GraphFrame
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.graph.tuning import hashed
from qdup_spark.spark import materialize
from qdup_spark.spark.checkpoints import has_reliable_checkpoints

DAMPING = 0.85
FIXED_POINT = 2**30
"""Fractions are summed as multiples of its inverse: a sum of integers does not depend on their order."""
MAX_ROUNDS = 30
"""Enough for any PageRank, whose error shrinks by 0.56 a round. Only long thin shapes leave core numbers unsettled."""
_RANK_RESIDUAL = 1e-3  # Leaves an error of about 0.85 / 0.15 times as much at worst.

_D, _RESET = f"{DAMPING}D", f"{1 - DAMPING}D"
_MESSAGE = "_pregel_msg_"
# A leaf's rank follows from its neighbour's, so a node solves for its own leaves: rank = base + gain * inflow.
_KEPT = f"(1 - {_D} * {_D} * leaves / degree)"
_BASE = f"{_RESET} * (1 + {_D} * leaves) / {_KEPT}"
_GAIN = f"{_D} / {_KEPT}"
_FIRST_GUESS = f"{_BASE} / (1 - {_GAIN} * (degree - leaves) / degree)"  # Exact where neighbours are alike.
_RANK = f"(base + gain * coalesce({_MESSAGE}.inflow, 0) / {FIXED_POINT})"
# A node's core number is the h-index of its neighbours' core numbers; estimates fall to it from the degree.
_H_INDEX = f"size(filter(sort_array(collect_list({_MESSAGE}.kcore), false), (estimate, above) -> estimate > above))"
_KCORE = f"coalesce({_MESSAGE}.kcore, 1)"
_STATE = {  # column: (first value, next value)
    "rank": ("start", _RANK),
    # Chebyshev's acceleration: step from the previous guess past the plain iterate, by a weight that settles at 1.31.
    "guess": ("start", f"previous + weight * ({_RANK} - previous)"),
    "previous": ("start", "guess"),
    "weight": ("1D", f"1 / (1 - {_D} * {_D} * if(weight = 1, 2, weight) / 4)"),
    "label": ("id", f"least(label, {_MESSAGE}.label)"),
    "kcore": ("int(greatest(degree - leaves, 1))", _KCORE),
    "kcore_fell": ("false", f"{_KCORE} < kcore"),
}


def propagate(nodes: DataFrame, edges: DataFrame) -> DataFrame:
    """Each node's `id`, `rank`, `kcore`, `kcore_fell` (in the last round) and `label` (the smallest id nearby).

    `nodes` has `id`, `degree` and `leaves`; `edges` has each edge between them once. Leaves count in the degree only.
    """
    vertices = nodes.selectExpr(
        "id", "degree", "leaves", f"{_BASE} AS base", f"{_GAIN} AS gain", f"{_FIRST_GUESS} AS start"
    )
    both_ways = edges.selectExpr("inline(array(struct(src, dst), struct(dst AS src, src AS dst)))")
    program = GraphFrame(vertices, hashed(both_ways)).pregel
    for column, (first, following) in _STATE.items():
        program.withVertexColumn(column, F.expr(first), F.expr(following))
    share = f"bigint(src.guess / src.degree * {FIXED_POINT})"
    program.sendMsgToDst(F.expr(f"struct({share} AS share, src.label AS label, src.kcore AS kcore)"))
    program.aggMsgs(
        F.expr(f"struct(sum({_MESSAGE}.share) AS inflow, min({_MESSAGE}.label) AS label, {_H_INDEX} AS kcore)")
    )
    program.setUpdateActiveVertexExpression(
        F.expr(f"{_KCORE} < kcore OR abs({_RANK} - guess) > {_RANK_RESIDUAL}D * {_RANK}")
    )
    program.setStopIfAllNonActiveVertices(True).setMaxIter(MAX_ROUNDS)
    # Not every round: a checkpoint keeps Spark's size estimate, whose digits double until a cached round resets it.
    program.setCheckpointInterval(2).setUseLocalCheckpoints(not has_reliable_checkpoints(nodes.sparkSession))
    cached = program.run()
    try:
        # GraphFrames labels its result with Python's active session, which is the caller's.
        result = DataFrame(cached._jdf, nodes.sparkSession)
        return materialize(result.select("id", "rank", "label", "kcore", "kcore_fell"))
    finally:
        cached.unpersist()
