"""Run benchmark modules, each in a process of its own on one core, and write their tables into the docs.

A module takes part by defining `tables()`. One that sets `SLOW = True` runs only when named. One that
starts a broker or several workers sets `ONE_CORE = False`, and then compares CPU time.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click

from benchmarks.frame import Table

ROOT = Path(__file__).parent.parent
THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
# Read as text, so that listing the modules imports none of their peers.
SOURCES = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
MODULES = {name: text for name, text in SOURCES.items() if "\ndef tables(" in text}


def publish(table: Table, pages: list[Path]) -> bool:
    section = re.compile(rf"(<!-- table:{re.escape(table.name)} -->\n).*?(<!-- /table -->)", re.DOTALL)
    found = False
    for page in pages:
        text, count = section.subn(
            lambda marks: f"{marks[1]}{table.markdown()}\n{marks[2]}", page.read_text()
        )
        if count:
            page.write_text(text)
            found = True
    return found


def measure(name: str, write: bool) -> None:
    if "\nONE_CORE = False" not in MODULES[name] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in THREAD_POOLS})
    for table in import_module(f"benchmarks.{name}").tables():
        print(f"\n{table.name}\n{table.markdown()}", flush=True)
        if write and not publish(table, [ROOT / "README.md", *ROOT.glob("docs/*.md")]):
            print(f"No page has a section <!-- table:{table.name} -->", file=sys.stderr)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODULES)))
@click.option("--write/--no-write", default=True, help="Whether to rewrite the tables in the docs.")
def main(names: tuple[str, ...], write: bool) -> None:
    if len(names) == 1:
        return measure(names[0], write)
    chosen = names or [name for name, text in MODULES.items() if "\nSLOW = True" not in text]
    command = [sys.executable, "-m", "benchmarks", "--write" if write else "--no-write"]
    failed = [name for name in chosen if subprocess.run([*command, name], cwd=ROOT).returncode]
    if failed:
        raise click.ClickException(f"these benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
