"""Opens ONNX graphs, on the CPU."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from qdup_spark.text.encoder.tokenizer import thread_count

BATCH_TOKENS = 512  # Enough rows to keep the matrix kernel busy, few enough to stay in the processor's cache.


def open_session(graph: Path | bytes, avoid_overflow: bool = False) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read when the library loads.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.enable_mem_pattern = False  # It would keep a plan for every batch shape.
    options.add_session_config_entry("session.x64quantprecision", str(int(avoid_overflow)))
    slower_than_their_parts = ["SkipLayerNormFusion", "BiasGeluFusion"]
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=slower_than_their_parts
    )


def overflows(probe: Path | bytes) -> bool:
    """Without VNNI, x86 adds byte products in 16 bits. The remedy is slower, so a probe tests the need."""
    (product,) = open_session(probe).run(None, {"row": np.full((1, 64), 255, np.uint8)})
    return bool(product.item() != 64 * 255 * 127)
