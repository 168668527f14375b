"""The command `asd benchmark`."""

import tempfile
from argparse import Namespace
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING

from asd.cli import options as shared
from asd.cli import tables
from asd.evaluation.metrics import FIGURES
from asd.files import check_output, write_csv, write_text

if TYPE_CHECKING:
    from asd.recipes.results import Result

_RUNS = ["recipe", "seed", "fold", "member", "machine", "section", "domain", "official", *FIGURES]
_DIFFERENCES = ["recipe", "against", "difference", "low", "high"]


def register(commands: shared.Commands) -> None:
    """Add the arguments to the list of `commands`."""
    parser = shared.command(commands, benchmark)
    shared.add_data(parser)
    parser.add_argument("--recipe", action="append", metavar="NAME|FILE", help="may be repeated (default: default)")
    parser.add_argument("--seeds", type=shared.positive, default=1, metavar="N")
    parser.add_argument("--folds", type=int, default=5, metavar="K", help="for data without a split (default: 5)")
    parser.add_argument("--sweep", action="append", default=[], metavar="KEY=A,B", help="try each value of a setting")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write the table, runs.csv and differences.csv")
    shared.add_training(parser)


def benchmark(options: Namespace) -> None:
    """Train and evaluate recipes side by side."""
    from asd.evaluation.published import published
    from asd.recipes import benchmark as runner
    from asd.recipes.training import work_beside

    sweeps = shared.assignments([text.replace("=", "=[", 1) + "]" * ("=" in text) for text in options.sweep])
    chosen = {}
    for name, values in product(options.recipe or ["default"], product(*sweeps.values())):
        changes = dict(zip(sweeps, values, strict=True))
        title = " ".join(
            [name, *(f"{key}={value}" for key, value in changes.items()), *["(quick trial)"] * options.quick]
        )
        chosen[title] = shared.recipe_from(options, name, changes)
    files = {suffix: options.out / f"benchmark.{suffix}" for suffix in ("txt", "csv", "md")} if options.out else {}
    for path in files.values():
        check_output(path, rb"\A[| ]*machine[ ,|]+figure[ ,|]")
    for name, start in (("runs", rb"\Arecipe,seed,"), ("differences", rb"\Arecipe,against,")) if files else ():
        check_output(options.out / f"{name}.csv", start)
    folds = shared.folds_from(options)
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or (work_beside(options.out) if options.out else Path(scratch) / "fits")
        results = runner.benchmark(chosen, folds, work, options.seeds, options.channel, shared.execution_from(options))

    header, rows = ["machine", "figure", *chosen], _benchmark_rows(results)
    if known := published(*folds[0]):
        rows += [
            [f"published, {known[0]}", name, f"{score:.2f}"] + [""] * (len(chosen) - 1)
            for name, score in known[1].items()
        ]
    print(tables.table(header, rows))
    if files:
        write_text(files["txt"], tables.table(header, rows) + "\n")
        write_text(files["md"], tables.table(header, rows, markdown=True) + "\n")
        write_csv(files["csv"], [header, *rows])
        runs = [[row.get(key, "") for key in _RUNS] for result in results for row in result.rows()]
        write_csv(options.out / "runs.csv", [_RUNS, *runs])
        pairs = [[own.name, other.name, *own.difference(other)] for other, own in combinations(results, 2)]
        write_csv(options.out / "differences.csv", [_DIFFERENCES, *pairs])


def _benchmark_rows(results: "list[Result]") -> list[list[str]]:
    figures = [result.figures() for result in results]
    rows = []
    for machine, first in figures[0]["machines"].items():
        keys = [key for key in ("auc_source", "auc_target") if key in first] or ["auc"]
        rows += [
            [machine, FIGURES[key], *(tables.percent(own["machines"][machine][key]) for own in figures)]
            for key in [*keys, "pauc"]
        ]
    rows += [
        ["all", FIGURES[key], *(tables.percent(own[key]) for own in figures)] for key in ("recall", "false_alarm_rate")
    ]
    rows.append(["all", "official score", *(tables.percent(own["official"]) for own in figures)])
    rows.append(["all", "95% interval", *(" to ".join(map(tables.percent, result.interval())) for result in results)])
    if gaps := [[f"{100 * value:+.1f}" for value in result.difference(results[0])] for result in results[1:]]:
        rows.append(["all", "difference from the first", "", *(gap for gap, _, _ in gaps)])
        rows.append(["all", "its paired 95% interval", "", *(f"{low} to {high}" for _, low, high in gaps)])
    rows.append(["all", "seconds per run", *(f"{result.seconds:.1f}" for result in results)])
    return rows
