"""The default search: shortlist ops by forward passes, then race them by fine-tuning.

Each score has a blind spot that the other covers. Averaging predictions over clean and augmented
views favours ops that do almost nothing, and a short fine-tune hides the harm of an op that
destroys a cue. An op is added only if it clearly lowers the sum of both losses.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from augforest.policy.node import IDENTITY, Node, sequence
from augforest.search.report import Candidate, Step
from augforest.search.workbench import Workbench

# Tuning p on the validation loss gave policies that were too weak for a training from scratch.
_PROBABILITY = 0.5
# The model has never trained on the op, so an even average would punish every strong magnitude.
_AUGMENTED_SHARE = 0.15
_NOTHING = Node(IDENTITY)
_RACERS = 4
# Shares of one plain training.
_WARM_UP_EPOCHS = 0.5
_RACE_EPOCHS = 0.15
_RACE_LEARNING_RATE = 0.5
_LEAST_CHANGE = 0.02
# A share of the loss. A model that has learnt little prefers some op, any op, by a hair.
_LEAST_GAIN = 0.005


def search_race(
    bench: Workbench, options: Sequence[Node], max_depth: int
) -> tuple[Node, list[Step]]:
    warm_up = math.ceil(bench.epochs * _WARM_UP_EPOCHS)
    race = math.ceil(bench.epochs * _RACE_EPOCHS)
    options = [option for option in options if bench.change(option) > _LEAST_CHANGE]

    def expect(levels: int, other_epochs: int = 0) -> None:
        runs = 1 + min(_RACERS, len(options))
        bench.expect(other_epochs + levels * runs * race, levels * (1 + len(options) + runs))

    expect(max_depth, warm_up)
    bench.progress.say("first model")
    model = bench.train_fresh(_NOTHING, warm_up)
    added: list[Node] = []
    steps = []
    while options and len(added) < max_depth:
        expect(max_depth - len(added))
        step, model = _add_one(bench, model, added, options, race)
        steps.append(step)
        if step.chosen.op == IDENTITY:
            break
        added.append(step.chosen)
        # Separate `any_of` nodes are separate ops, though they share a name.
        options = [o for o in options if (o.op, o.choices) != (step.chosen.op, step.chosen.choices)]
    return sequence(*added or [_NOTHING]), steps


def _add_one(
    bench: Workbench, model: nn.Module, added: list[Node], options: Sequence[Node], epochs: int
) -> tuple[Step, nn.Module]:
    """Choose the next op, or nothing. The search goes on from the winner's weights."""
    place = f"depth {len(added) + 1}"
    bench.progress.say(f"{place}, scoring")
    nothing, *scored = _ensemble_scores(bench, model, options)
    bench.progress.say(f"{place}, racing")
    raced, totals = {}, {}
    to_beat, winner, best_model = math.inf, nothing, model
    for candidate in [nothing, *_shortlist(bench, scored)]:
        tree = sequence(*added, candidate.node)
        tuned = bench.train_further(
            model, tree, epochs, bench.learning_rate * _RACE_LEARNING_RATE, place
        )
        predictions = bench.predict(tuned, _NOTHING)
        loss = bench.trainer.task.calibrated_loss(predictions, bench.val_set.labels)
        raced[candidate] = replace(candidate, race_loss=loss)
        totals[candidate] = total = candidate.loss + loss
        if candidate is nothing:
            to_beat = total * (1 - _LEAST_GAIN)
        elif total < to_beat:
            to_beat, winner, best_model = total, candidate, tuned
    candidates = tuple(raced.get(candidate, candidate) for candidate in [nothing, *scored])
    gain = (totals[nothing] - totals[winner]) / 2
    return Step(place, candidates, winner.node, gain if math.isfinite(gain) else 0.0), best_model


def _ensemble_scores(
    bench: Workbench, model: nn.Module, options: Sequence[Node]
) -> list[Candidate]:
    """Adding nothing, then each option: the loss of its prediction averaged with the clean."""
    task, labels = bench.trainer.task, bench.val_set.labels
    clean = bench.predict(model, _NOTHING)
    candidates = [Candidate(_NOTHING, task.calibrated_loss(clean, labels))]
    for option in options:
        averaged = task.average(clean, bench.predict(model, option), _AUGMENTED_SHARE)
        loss = task.calibrated_loss(averaged, labels)
        candidates.append(Candidate(replace(option, p=_PROBABILITY), loss))
    return candidates


def _shortlist(bench: Workbench, candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best few, no two of one family."""
    champions: dict[object, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.loss):
        op = bench.domain.ops.get(candidate.node.op)
        champions.setdefault(op.family if op else candidate.node.choices, candidate)
    return list(champions.values())[:_RACERS]
