"""The arguments of `fit`, as the core takes them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from focalboost import _core

Callback = Callable[[int, dict[str, dict[str, float]]], bool | None]


def evaluation_sets(
    eval_set: Sequence[Sequence[Any]] | None, weights: Sequence[Any] | None, base_margins: Sequence[Any] | None
) -> list[tuple[Any, ...]]:
    """Each set's features, labels, weights and base margins."""
    sets = [] if eval_set is None else eval_set
    if not all(isinstance(one, tuple | list) and len(one) in ((2, 3) if weights is None else (2,)) for one in sets):
        raise ValueError("eval_set must be a list of (X, y), or without sample_weight_eval_set, of (X, y, weights)")
    for name, each in (("sample_weight_eval_set", weights), ("base_margin_eval_set", base_margins)):
        if each is not None and len(each) != len(sets):
            raise ValueError(f"{name} has {len(each)} entries for {len(sets)} evaluation sets")
    triples = [(*one, None if weights is None else weights[at])[:3] for at, one in enumerate(sets)]
    return [(*one, None if base_margins is None else base_margins[at]) for at, one in enumerate(triples)]


def stop_rule(callbacks: Sequence[Callback] | None) -> _core.IsDone | None:
    """Calls every callback with the round, from 0, and each set's metrics. The fit stops if one returns True."""
    if callbacks is not None and not (isinstance(callbacks, list | tuple) and all(map(callable, callbacks))):
        raise ValueError(f"callbacks must be a list of functions of the round and the metrics, not {callbacks!r}")

    def is_done(rounds: int, latest: list[tuple[str, str, float]]) -> bool:
        metrics: dict[str, dict[str, float]] = {}
        for name, metric, value in latest:
            metrics.setdefault(name, {})[metric] = value
        answers = [callback(rounds - 1, metrics) for callback in callbacks or ()]
        return any(answers)

    return is_done if callbacks else None


@contextmanager
def progress_bar(is_wanted: bool, rounds: int | None) -> Iterator[_core.OnRound | None]:
    if not is_wanted:
        yield None
        return
    with importlib.import_module("tqdm.auto").tqdm(total=rounds, desc="Training", unit="round") as bar:

        def on_round(done: int, metric: float | None) -> None:
            if metric is not None:
                bar.set_postfix_str(f"{metric:.4f}", refresh=False)
            bar.update(done - bar.n)

        yield on_round
