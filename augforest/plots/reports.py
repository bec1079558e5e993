"""What happened during a fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from augforest.plots.figures import ACCENT, MUTED, Figure, colormaps, new_figure
from augforest.policy.decisions import NOISE_ERRORS, Decision, Standing
from augforest.policy.node import Node
from augforest.policy.text import describe_op

_BEST_SHOWN, _MOST_STEPS, _MOST_NAMED = 8, 8, 20
# In inches.
_ROW, _HEADING = 0.2, 0.75


def plot_search(decisions: Sequence[Decision], standings: Sequence[Standing]) -> Figure:
    # The steps that one screen decided share their candidates.
    steps = list({step.candidates: step for step in decisions}.values())[:_MOST_STEPS]
    chosen = {step.place: set[Node]() for step in decisions}
    for step in decisions:
        # The screen may choose several of its candidates as one `any_of`.
        parts = step.chosen.choices if step.place == "screen" else ()
        chosen[step.place] |= {replace(node, p=1) for node in (step.chosen, *parts)}
    standings = [s for s in standings if math.isfinite(s.lead + s.error)]
    counts = [min(len(step.candidates), _BEST_SHOWN) for step in steps]
    heights = [_HEADING + _ROW * n for n in [*counts, *[len(standings)] * bool(standings)]]
    if not heights:
        raise ValueError("the search scored nothing; raise its budget")
    with new_figure(7, sum(heights), layout="constrained") as figure:
        panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for step, axes in zip(steps, panels, strict=False):
            _draw_step(axes, step, chosen[step.place])
        if standings:
            axes, places = panels[-1], range(len(standings))
            margins = [NOISE_ERRORS * standing.error for standing in standings]
            axes.errorbar([s.lead for s in standings], places, xerr=margins, fmt="o", color=ACCENT)
            axes.axvline(0, color=MUTED, lw=0.8)
            _name_rows(axes, [f"{s.name} ({s.place})" for s in standings])
            title = f"The result's lead, ± {NOISE_ERRORS} standard errors; optimistic"
            axes.set_title(title, loc="left")
    return figure


def plot_weights(weights: Mapping[Any, Sequence[float]]) -> Figure:
    with new_figure(7, 4, layout="constrained") as figure:
        axes = figure.subplots()
        ranked = sorted(weights, key=lambda group: -weights[group][-1])
        palette = colormaps["tab10" if len(ranked) <= 10 else "tab20"]
        lines = [
            axes.plot(
                weights[group], marker=".", color=palette(rank) if rank < _MOST_NAMED else MUTED
            )[0]
            for rank, group in enumerate(ranked)
        ]
        names = list(map(str, ranked[:_MOST_NAMED]))
        figure.legend(
            lines[:_MOST_NAMED], names, loc="outside right center", frameon=False, fontsize=8
        )
        axes.set(xlabel="update", ylabel="weight", ylim=(0, None))
        axes.locator_params(axis="x", integer=True)
    return figure


def plot_epochs(curves: Mapping[str, Sequence[float]], kept: int) -> Figure:
    """`kept` is counted from 0."""
    with new_figure(4 * len(curves), 3, layout="constrained") as figure:
        for (name, values), axes in zip(
            curves.items(), figure.subplots(1, len(curves)), strict=True
        ):
            axes.plot(range(1, len(values) + 1), values, marker=".", color=ACCENT)
            axes.axvline(kept + 1, color=MUTED, lw=0.8, ls="--")
            axes.set(xlabel="epoch (dashed: the one kept)", ylabel=name)
            axes.locator_params(axis="x", integer=True)
    return figure


def _draw_step(axes: Any, step: Decision, chosen: set[Node]) -> None:
    best = sorted(step.candidates, key=lambda candidate: candidate.loss)[:_BEST_SHOWN]
    names, colours = [], []
    for node in (candidate.node for candidate in best):
        name = f"any of {len(node.choices)} ops" if node.choices else describe_op(node)
        names.append(f"{name} and more" if node.children else name.replace("identity", "nothing"))
        won = replace(node, p=1) in chosen and step.place != "the final"
        colours.append(ACCENT if won else MUTED)
    axes.scatter([candidate.loss for candidate in best], range(len(best)), color=colours)
    _name_rows(axes, names)
    shown = f"the best {len(best)} of {len(step.candidates)}, " * (len(best) < len(step.candidates))
    axes.set_title(
        f"{step.place.capitalize()}: {shown}by validation loss; chosen in blue", loc="left"
    )


def _name_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", color="#eee")
    axes.set_axisbelow(True)
