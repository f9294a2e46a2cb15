"""Halve and double each of IDE-Stream's tuned constants, and show what moves."""

from benchmarks._public_sets import GROUPS, mean_score
from benchmarks.frame import Table
from benchmarks.ide_quality import labelled
from idestream import IDEStream
from idestream_core.evaluation.labelled import figures
from idestream_core.models.clustering.ide.model import IDEModel
from idestream_core.models.clustering.tuning import Tuning

SLOW = True
NOTABLE = 0.03  # about what another seed moves


def measured(tuning, x, labels):
    IDEModel.tuning = tuning
    found = {group: mean_score(lambda seed: IDEStream(seed=seed), group, [0]) for group in GROUPS}
    return found | {"kdd99": figures(labels, IDEStream().predict_then_learn(x))["ari_stream"]}


def tables():
    x, labels = labelled("kdd99")
    usual, rows = measured(Tuning(), x, labels), []
    for name, value in Tuning()._asdict().items():
        rows.append([f"`{name}`", f"{value:g}"])
        for factor in (0.5, 2.0):
            found = measured(Tuning(**{name: factor * value}), x, labels)
            moves = {key: found[key] - usual[key] for key in usual}
            rows[-1].append(
                ", ".join(f"{key} {move:+.2f}" for key, move in moves.items() if abs(move) >= NOTABLE)
            )
    yield Table("ide-constants", ["Constant", "Value", "Halved", "Doubled"], rows)
