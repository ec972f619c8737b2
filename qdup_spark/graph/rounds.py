"""One GraphFrames Pregel program for PageRank, core numbers and component labels: they share the costly rounds."""

from graphframes import GraphFrame
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.graph.tuning import hashed, keep, keep_by_id
from qdup_spark.spark.checkpoints import has_reliable_checkpoints

DAMPING = 0.85
FIXED_POINT = 2**30
"""Fractions are summed as multiples of its inverse: a sum of integers does not depend on their order."""
MAX_ROUNDS = 30
"""Enough for any PageRank, whose error shrinks by 0.56 a round. Only long thin shapes leave core numbers unsettled."""
_RANK_RESIDUAL = 1.5e-3  # Leaves an error of up to about 0.85 / 0.15 times as much.

_D, _RESET = f"{DAMPING}D", f"{1 - DAMPING}D"
_MESSAGE = "_pregel_msg_"
# A leaf's rank follows from its neighbour's, so a node solves for its own leaves: rank = base + gain * inflow.
_KEPT = f"(1 - {_D} * {_D} * leaves / degree)"
_BASE = f"{_RESET} * (1 + {_D} * leaves) / {_KEPT}"
_GAIN = f"{_D} / {_KEPT}"
# Columns of the input, so that Pregel's own do not double a row's width: see the size estimate in `tuning`.
_START = {
    "base": _BASE,
    "gain": _GAIN,
    "first_rank": f"{_BASE} / (1 - {_GAIN} * (degree - leaves) / degree)",  # Exact where neighbours are alike.
    "first_kcore": "greatest(degree - leaves, 1)",
}
_RANK = f"(base + gain * {_MESSAGE}.inflow / {FIXED_POINT})"
_STATE = {  # column: (first value, next value)
    "rank": ("first_rank", _RANK),
    # Chebyshev's acceleration: step from the previous guess past the plain iterate, by a weight that settles at 1.31.
    "guess": ("first_rank", f"previous + weight * ({_RANK} - previous)"),
    "previous": ("first_rank", "guess"),
    "weight": ("1D", f"1 / (1 - {_D} * {_D} * if(weight = 1, 2, weight) / 4)"),
    "label": ("id", f"least(label, {_MESSAGE}.label)"),
    "kcore": ("first_kcore", f"{_MESSAGE}.kcore"),
    "kcore_fell": ("false", f"{_MESSAGE}.kcore < kcore"),
}
# A fall from 2 to 1 creeps along a chain, a hop a round. That is not waited for: `peeling` finishes it.
_UNSETTLED = f"({_MESSAGE}.kcore < kcore AND kcore > 2) OR abs({_RANK} - guess) > {_RANK_RESIDUAL}D * {_RANK}"


def propagate(nodes: DataFrame, edges: DataFrame) -> DataFrame:
    """Each node's `id`, `rank`, `kcore`, `kcore_fell` (in the last round) and `label` (the smallest id nearby).

    `nodes` has `id`, `degree` and `leaves`; `edges` has each edge between them once. Leaves count in the degree only.
    """
    start = [f"{value} AS {name}" for name, value in _START.items()]
    vertices = nodes.selectExpr("id", "degree", "degree = leaves AS is_star", *start)
    # A star's centre has no neighbour but its leaves, so its first values are final.
    stars = vertices.where("is_star").selectExpr("id", "first_rank", "id", "first_kcore", "false")
    return keep(_run_rounds(keep_by_id(vertices.where("NOT is_star")), keep(edges.select("src", "dst"))).union(stars))


def _run_rounds(vertices: DataFrame, edges: DataFrame) -> DataFrame:
    program = GraphFrame(vertices, hashed(edges)).pregel
    for column, (first, following) in _STATE.items():
        program.withVertexColumn(column, F.expr(first), F.expr(following))
    program.sendMsgToDst(F.expr(_message("src", "dst"))).sendMsgToSrc(F.expr(_message("dst", "src")))
    program.aggMsgs(
        F.expr(f"struct(sum({_MESSAGE}.share) AS inflow, min({_MESSAGE}.label) AS label, {_next_kcore()} AS kcore)")
    )
    program.setUpdateActiveVertexExpression(F.expr(_UNSETTLED)).setStopIfAllNonActiveVertices(True)
    program.setMaxIter(MAX_ROUNDS).setIntermediateStorageLevel(StorageLevel.NONE)  # The checkpoint holds each round.
    program.setCheckpointInterval(1).setUseLocalCheckpoints(not has_reliable_checkpoints(vertices.sparkSession))
    # GraphFrames labels its result with Python's active session, which is the caller's.
    return DataFrame(program.run()._jdf, vertices.sparkSession).select("id", "rank", "label", "kcore", "kcore_fell")


def _message(sender: str, receiver: str) -> str:
    share = f"bigint({sender}.guess / {sender}.degree * {FIXED_POINT})"
    return f"struct({share} AS share, {sender}.label AS label, {sender}.kcore AS theirs, {receiver}.kcore AS own)"


def _next_kcore() -> str:
    """Estimates fall from the degree until each node has k neighbours of at least its own k: its core number.

    With n neighbours at or above a level, the core number is at most max(n, level - 1). Counting at a few levels
    needs no more rounds than sorting the neighbours' estimates, and takes constant memory in generated code.
    """
    theirs, own = f"{_MESSAGE}.theirs", f"{_MESSAGE}.own"
    bounds = [
        f"greatest(count_if({theirs} >= {own} * {eighths} div 8), max({own}) * {eighths} div 8 - 1)"
        for eighths in (8, 7, 5, 2)
    ]
    return f"least(max({own}), max({theirs}), {', '.join(bounds)})"
