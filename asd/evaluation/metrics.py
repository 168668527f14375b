"""Each year's official metrics."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, harmonic_mean
from typing import Any, NamedTuple

import numpy as np

from asd.errors import AsdError

MAX_FPR = 0.1
FIGURES = {
    "auc": "AUC",
    "auc_source": "AUC source",
    "auc_target": "AUC target",
    "pauc": "pAUC",
    "precision": "precision",
    "recall": "recall",
    "false_alarm_rate": "false alarms",
}
"""The figures that tables show, with their headings."""


class Outcome(NamedTuple):
    """One clip's label, score and decision."""

    machine: str
    section: str
    domain: str | None
    anomaly: bool
    score: float
    flagged: bool | None = None
    year: int | None = None


def roc_curve(outcomes: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """Trace the ROC curve. Tied scores give one point.

    Args:
        outcomes: Clips of both classes.

    Returns:
        The false-alarm rate and the recall at each threshold, from the highest down.
    """
    anomaly = np.array([outcome.anomaly for outcome in outcomes])
    _, ranks = np.unique([-outcome.score for outcome in outcomes], return_inverse=True)
    alarms, recall = (np.r_[0, np.bincount(ranks, kind).cumsum() / kind.sum()] for kind in (~anomaly, anomaly))
    return alarms, recall


def roc_area(outcomes: Sequence[Outcome], max_fpr: float | None = None) -> float:
    """Compute what scikit-learn's `roc_auc_score` does, quickly enough for a grid search or a bootstrap.

    Args:
        outcomes: Clips of both classes.
        max_fpr: Take the standardised area up to this false-alarm rate only.

    Returns:
        The AUC, or with `max_fpr` the pAUC.
    """
    alarms, recall = roc_curve(outcomes)
    if max_fpr is None:
        return float(np.trapezoid(recall, alarms))
    stop = np.searchsorted(alarms, max_fpr, "right")
    last = np.interp(max_fpr, alarms[stop - 1 : stop + 1], recall[stop - 1 : stop + 1])
    area, chance = np.trapezoid(np.r_[recall[:stop], last], np.r_[alarms[:stop], max_fpr]), max_fpr**2 / 2
    return float(1 + (area - chance) / (max_fpr - chance)) / 2


def evaluate(outcomes: Sequence[Outcome], year: int | None = None) -> dict[str, Any]:
    """Compute the official metrics.

    Args:
        outcomes: The test clips. Each section needs both classes.
        year: The challenge whose rules apply. Later years have those of 2022. By default the layout decides, and data
            without domains gets those of 2020.

    Returns:
        The year of the `rules`, the totals such as `official`, `auc` and `pauc`, the same for each of the `machines`,
            and a list of rows for the `sections`. The metrics are fractions.
    """
    if not outcomes:
        raise AsdError("there are no labelled clips to evaluate")
    rules = min(year or _rules(outcomes), 2022)
    by_section = defaultdict(list)
    for outcome in outcomes:
        by_section[outcome.machine, outcome.section].append(outcome)
    sections = [row for _, members in sorted(by_section.items()) for row in _section(members, rules)]
    machines = {
        machine: _totals([row for row in sections if row["machine"] == machine], rules)
        | decisions([outcome for outcome in outcomes if outcome.machine == machine])
        for machine in sorted({outcome.machine for outcome in outcomes})
    }
    totals = _totals(sections, rules)
    if rules == 2020:
        totals = {key: fmean(figures[key] for figures in machines.values()) for key in totals}
    return {"rules": rules, **totals, **decisions(outcomes), "machines": machines, "sections": sections}


def decisions(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Measure the decisions at the threshold.

    Args:
        outcomes: The test clips.

    Returns:
        `precision`, `recall`, `f1` and `false_alarm_rate` as fractions. It is empty if some clip has no decision.
    """
    if any(outcome.flagged is None for outcome in outcomes):
        return {}
    anomalies = sum(outcome.anomaly for outcome in outcomes)
    alarms = sum(bool(outcome.flagged) for outcome in outcomes)
    hits = sum(outcome.anomaly and bool(outcome.flagged) for outcome in outcomes)
    return {
        "precision": hits / max(alarms, 1),
        "recall": hits / max(anomalies, 1),
        "f1": 2 * hits / max(alarms + anomalies, 1),
        "false_alarm_rate": (alarms - hits) / max(len(outcomes) - anomalies, 1),
    }


def _rules(outcomes: Sequence[Outcome]) -> int:
    if all(outcome.year == 2021 for outcome in outcomes):
        return 2021
    return 2022 if any(outcome.domain for outcome in outcomes) else 2020


def _section(outcomes: list[Outcome], rules: int) -> list[dict[str, Any]]:
    """Give one row, or under the rules of 2021 one per domain."""
    by_domain = {name: part for name in ("source", "target") if (part := [o for o in outcomes if o.domain == name])}
    if rules == 2021 and by_domain:
        return [_row(part) | {"domain": name} for name, part in by_domain.items()]
    row = _row(outcomes)
    for name, part in by_domain.items() if rules == 2022 else ():
        if not all(outcome.anomaly for outcome in part):
            row[f"auc_{name}"] = roc_area([o for o in outcomes if o.anomaly or o.domain == name], None)
        row |= {f"{key}_{name}": value for key, value in decisions(part).items()}
    return [row]


def _row(outcomes: list[Outcome]) -> dict[str, Any]:
    machine, section, anomalies = outcomes[0].machine, outcomes[0].section, sum(o.anomaly for o in outcomes)
    if anomalies in (0, len(outcomes)):
        absent = "normal" if anomalies else "anomalous"
        raise AsdError(f"{machine}/{section}: evaluation needs both classes, and there is no {absent} test clip")
    counts = {"machine": machine, "section": section, "normal": len(outcomes) - anomalies, "anomalies": anomalies}
    return counts | {"auc": roc_area(outcomes, None), "pauc": roc_area(outcomes, MAX_FPR)} | decisions(outcomes)


def _totals(rows: list[dict[str, Any]], rules: int) -> dict[str, float]:
    average = fmean if rules == 2020 else lambda values: float(harmonic_mean(values))
    by_domain = {key: values for key in ("auc_source", "auc_target") if (values := [r[key] for r in rows if key in r])}
    if rules == 2021:
        for row in rows:
            by_domain.setdefault(f"auc_{row.get('domain', 'source')}", []).append(row["auc"])
    aucs = [
        value for row in rows for value in [row[k] for k in ("auc_source", "auc_target") if k in row] or [row["auc"]]
    ]
    paucs = [row["pauc"] for row in rows]
    figures = {"official": aucs + paucs, "auc": aucs, **by_domain, "pauc": paucs}
    return {key: average(values) for key, values in figures.items()}
