"""The ensembles of `wang_features.py` over several days, for a CPU on which the binary classifiers take many hours.

    python benchmarks/wang_pieces.py MANIFEST --work DIR [--jobs N] [--quick] [PATTERN...]

The manifest holds one machine. With patterns such as `faithful-*-00` or `compact-*`, it runs those fits of binary
classifiers, and keeps each one's cost and its posteriors of the held-out and test clips in a small file. With none, it
runs the other fits, lets the kept posteriors stand in for the binary networks, and prints the figures.
"""

import argparse
import json
import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import UNWATCHED
from wang_features import VARIANTS, areas, cost, total

from asd.audio import open_input
from asd.clips import read_clips, read_training_clips
from asd.data.splits import held_out_of
from asd.detector.networks import StoredNetwork
from asd.parts import describe, rebuild
from asd.recipes.execution import Execution
from asd.recipes.jobs import CHECKPOINT, DONE, run_process
from asd.recipes.plan import FixedLeaf, PlannedFusion
from asd.recipes.recipe import Recipe
from asd.recipes.training import make_plan
from asd.recipes.tuning import tune
from asd.scorers import References, Scorer
from asd.training.labels import own_classes


def key_of(unit, array):
    return f"{unit.section} {zlib.crc32(np.ascontiguousarray(array)):08x}"


class Lookup(torch.nn.Module):
    """Gives the posterior that was kept for each clip of a section."""

    omitted, sample_rate = (), 16000

    def __init__(self, unit, posteriors):
        super().__init__()
        self.unit, self.posteriors = unit, posteriors

    def forward(self, batch):
        return {"posterior": torch.tensor([self.posteriors[key_of(self.unit, row.numpy())] for row in batch])}


class Kept(Scorer):
    reads, needs_clips, is_probability = ("posterior",), False, True

    def forward(self, outputs):
        return outputs["posterior"]


def file_of(variant, fit, options):
    return options.out / f"{variant}-{fit.name.replace(' ', '-')}.json"


def is_binary(fit):
    return fit.name.startswith("binary")


@torch.no_grad()
def posteriors_of(fit, plan, tested):
    """By clip, the mean over the fit's snapshots and that of the last alone."""
    found = {"mean": {}, "last": {}}
    for unit, leaf in ((unit, leaf) for unit, tree in plan.trees.items() for leaf in tree.leaves() if leaf.fit is fit):
        windows, rate, scorer = plan.windows[unit], Lookup.sample_rate, rebuild(leaf.scorer)
        arrays = [window.read(rate) for window in held_out_of(windows, fit.result.trained_on)]
        arrays += [next(windows[0].audio.windows(open_input(c.path), rate))[1] for c in tested if c.unit == unit]
        scorer.fit(References({}, torch.zeros(0), torch.zeros(0), own_classes(fit.classes, unit)))
        batches, scores = torch.from_numpy(np.stack(arrays)).split(64), []
        for network in fit.result.networks:
            scores.append(torch.cat([scorer(network.on(torch.device("cpu"))(batch)) for batch in batches]))
            network.release()
        for name, own in ("mean", torch.stack(scores).mean(0)), ("last", scores[-1]):
            found[name] |= {key_of(unit, a): float(f"{p:.8g}") for a, p in zip(arrays, own.tolist(), strict=True)}
    return found


def keep(variant, fit, plan, tested, options):
    if not fit.done:
        run_process(fit.write(Execution(), variant, []).folder, {})
    assert (fit.folder / DONE).exists(), fit.folder
    file_of(variant, fit, options).write_text(json.dumps({"cost": cost(fit)} | posteriors_of(fit, plan, tested)) + "\n")


def with_kept(plan, variant, options, which="mean"):
    """The plan with a lookup in place of each binary classifier."""

    def changed(unit, node):
        if isinstance(node, PlannedFusion):
            return replace(node, parts=[changed(unit, part) for part in node.parts])
        if not is_binary(node.fit):
            return node
        network = StoredNetwork({}, None)
        network._module = Lookup(unit, json.loads(file_of(variant, node.fit, options).read_text())[which])
        return FixedLeaf(node.fit.name, lambda: network, describe(Kept()))

    trees = {unit: changed(unit, tree) for unit, tree in plan.trees.items()}
    return replace(plan, trees=trees, fits=[fit for fit in plan.fits if not is_binary(fit)])


def share_classifiers(faithful, compact):
    """The compact section classifiers are the paper's without the optimiser's state, so they need no second fit."""
    folders = {fit.name: fit.folder for fit in faithful.fits}
    for fit in (fit for fit in compact.fits if fit.name.startswith("classifier") and not fit.done):
        path = shutil.copytree(folders[fit.name], fit.folder) / CHECKPOINT
        stat = path.stat()
        torch.save(torch.load(path) | {"optimizer_states": []}, path)
        os.utime(path, (stat.st_atime, stat.st_mtime))


def figures(variant, recipe, plan, training, tested, options):
    execution = Execution(options.jobs)
    with mock.patch("asd.recipes.tuning.make_plan", lambda *given: with_kept(make_plan(*given), variant, options)):
        yield from tune(recipe, [(training, tested)], plan.work, execution=execution).figures.items()
    yield "the paper's weights", areas(with_kept(plan, variant, options), tested, execution)
    last = with_kept(plan, variant, options, "last")
    trees = {unit: replace(t, weights=[float(p.name == "binary") for p in t.parts]) for unit, t in last.trees.items()}
    yield "binary, last epoch alone", areas(replace(last, trees=trees), tested, execution)
    costs = [
        json.loads(file_of(variant, fit, options).read_text())["cost"] if is_binary(fit) else cost(fit)
        for fit in plan.fits
    ]
    yield "cost", total(costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--work", type=Path, required=True, help="keep the fits here")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(""), help="keep the posteriors here")
    parser.add_argument("--jobs", type=int, default=1, help="fits at a time")
    parser.add_argument("--quick", action="store_true", help="shrink the networks, to try the script")
    options = parser.parse_intermixed_args()
    options.out.mkdir(exist_ok=True)
    training, tested = read_training_clips(options.manifest), [c for c in read_clips(options.manifest) if c.testable]
    recipes = {name: Recipe.load("wang2022", UNWATCHED, variant, options.quick) for name, variant in VARIANTS.items()}
    plans = {name: make_plan(training, recipe, options.work / name) for name, recipe in recipes.items()}
    wanted = dict.fromkeys(
        (name, fit)
        for pattern in options.patterns
        for name, plan in plans.items()
        for fit in filter(is_binary, plan.fits)
        if fnmatch(file_of(name, fit, options).stem, pattern) and not file_of(name, fit, options).exists()
    )
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda pair: keep(*pair, plans[pair[0]], tested, options), wanted))
    for name in () if options.patterns else VARIANTS:
        if name == "compact":
            share_classifiers(plans["faithful"], plans[name])
        for line, found in figures(name, recipes[name], plans[name], training, tested, options):
            print(name, line, *(f"{key} {value:.4g}" for key, value in found.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
