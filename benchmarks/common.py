"""What the benchmarks share: where the data is, and how a table is printed."""

from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"


def parser(description: str | None) -> ArgumentParser:
    options = ArgumentParser(description=description)
    options.add_argument("--data", type=Path, default=SHARED / "data", help="holds qqp/ and other/")
    return options


def quora_files(data: Path) -> list[Path]:
    return [data.absolute() / "qqp" / f"{name}.csv.gz" for name in ("train", "test")]


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
