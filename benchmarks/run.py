"""Reproduces docs/benchmarks.md: runs each section's scripts in turn, which print its tables as Markdown."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from common import parser, quora_files
from timing import timed

SECTIONS = ("speed", "full-runs", "quality", "nets", "corpus", "other-data", "families")
_CORPUS_FAMILIES = "length,token,stem,tfidf,fuzzy,wmd,word_vector,sentence,stack"


def scripts(section: str, args: Namespace, work: Path) -> list[list[object]]:
    reference, model = ["--reference-python", args.reference_python], ["--model", work / "run" / "model"]
    return {
        "speed": [["speed", *reference], ["interfaces"]],
        "full-runs": [["full_runs"]],
        "quality": [["quality", "--vectors", args.vectors]],
        "nets": [["neural", "--work", work / "nets"]],
        "corpus": [["dedupe", *model, "--work", work / "corpus", *reference], ["dedupe_labels", *model]],
        "other-data": [["other_data"]],
        "families": [["families"]],
    }[section]


def main() -> int:
    options = parser(__doc__)
    options.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    options.add_argument("--reference-python", default=sys.executable, help="a Python that has the rivals")
    options.add_argument("--vectors", help="for `quality`: word vectors that owe nothing to Quora")
    options.add_argument("--work", type=Path, help="keeps tables and models (default: a temporary folder)")
    args = options.parse_args()
    sections, failed = args.sections or SECTIONS, []
    if unknown := set(sections) - set(SECTIONS):
        options.error(f"no section is called {', '.join(unknown)}")
    if "quality" in sections and not args.vectors:
        options.error("the section `quality` needs --vectors")
    with tempfile.TemporaryDirectory() as folder:
        (work := (args.work or Path(folder)).absolute()).mkdir(parents=True, exist_ok=True)
        for section in sections:
            print(f"\n## {section}\n", flush=True)
            if section == "corpus":
                train = ["--train", quora_files(args.data)[0], "--families", _CORPUS_FAMILIES]
                timed(work, "qdup", "pipeline", *train, "--output", "run")
            for name, *rest in scripts(section, args, work):
                command = [sys.executable, Path(__file__).with_name(f"{name}.py"), "--data", args.data, *rest]
                if subprocess.run(list(map(str, command)), check=False).returncode:
                    failed.append(name)
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
