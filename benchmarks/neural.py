"""Each net on the Quora files: its training time, its held-out figures alone, and what it adds to the stack."""

from pathlib import Path

import numpy as np
from common import parser, print_header, print_row, quora_files
from scipy.special import expit, logit
from timing import timed

from qdup_spark import Model
from qdup_spark.config.neural import CROSS_ENCODER, NEURAL
from qdup_spark.schema import LABEL
from qdup_spark.serving.decision import Calibration
from qdup_spark.training.learners.joining import fit_line
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.record import read_record


def margins(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Validation margins and labels, then held-out ones. Models of one table list the same rows in the same order."""
    fitted, held_out = Model.load(folder).parts[part], read_record(folder)[0].held_out
    log_odds = logit(held_out[f"probability_{part}"].to_numpy().clip(1e-15, 1 - 1e-15))
    uncalibrated = (log_odds - fitted.calibration.intercept) / fitted.calibration.slope
    return fitted.validation_margins, fitted.validation_labels, uncalibrated, held_out[LABEL].to_numpy()


def stacked(work: Path, part: str, kinds: list[str]) -> str:
    """A net is the same alone as in the stack, and the trees do not read it. So only their line is fitted here."""
    models = [margins(work / "stack", part), *(margins(work / kind, "text") for kind in kinds)]
    validation, known, held_out, labels = (np.column_stack(arrays) for arrays in zip(*models, strict=True))
    assert (known == known[:, :1]).all() and (labels == labels[:, :1]).all()
    weights = fit_line(validation, known[:, 0])["joined_weights"]
    probabilities = expit(Calibration.fit(validation @ weights, known[:, 0]).log_odds(held_out @ weights))
    return f"{log_loss(labels[:, 0], probabilities):.4f} / {np.mean((probabilities >= 0.5) == labels[:, 0]):.1%}"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--work", type=Path, required=True, help="keeps the table and the models for a later run")
    options.add_argument("--kinds", nargs="*", choices=NEURAL, default=NEURAL)
    options.add_argument("--minutes", type=float, default=10, help="the cross-encoder's budget")
    args = options.parse_args()
    (work := args.work.absolute()).mkdir(parents=True, exist_ok=True)
    if not (work / "features").exists():
        inputs = (word for file in quora_files(args.data) for word in ("--input", file))
        timed(work, "qdup", "featurize", *inputs, "--output", "features")
    for kind in (kind for kind in (*args.kinds, "stack") if not (work / kind).exists()):
        settings = [f"model.kind={kind}", "rerank.questions=0"]
        settings += [f"neural.minutes={args.minutes}"] if kind == CROSS_ENCODER else []
        run = timed(
            work, "qdup", "train", "--features", "features", "--output", kind, *(f"--set={s}" for s in settings)
        )
        (work / f"{kind}.seconds").write_text(str(run.seconds))
    print_header("Net", "Minutes", "Alone", "In the stack: text part", "Graph part")
    rows = {"none": []} | {f"`{kind}`": [kind] for kind in args.kinds} | {"all": list(args.kinds)}
    for name, kinds in rows.items():
        alone = ["", ""]
        if len(kinds) == 1:
            figures = read_record(work / kinds[0])[0].metrics["text"]
            minutes = float((work / f"{kinds[0]}.seconds").read_text()) / 60
            alone = [f"{minutes:.1f}", f"{figures['log_loss']:.3f} / {figures['accuracy']:.1%}"]
        print_row([name, *alone, *(stacked(work, part, kinds) for part in ("text", "graph"))])


if __name__ == "__main__":
    main()
