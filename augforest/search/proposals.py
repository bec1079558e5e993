"""From the screen's scores to the few nodes that are worth training with."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from augforest.data.domain import FitDomain
from augforest.policy.node import ANY_OF, Node
from augforest.search.screen import Screened

_USUAL_OP_MAGNITUDES = 2
# In standard errors of the screen.
_TOLERATED_HARM = 1.0


class Proposal(NamedTuple):
    """The node must beat adding nothing by `required_lead` standard errors."""

    node: Node
    required_lead: float


class Proposals:
    def __init__(self, screened: Sequence[Screened], domain: FitDomain) -> None:
        usable = [result for result in screened if math.isfinite(result.loss)]
        self._ops, self._hints = domain.ops, domain.hints
        self._best_first = sorted(usable, key=lambda result: -result.gain.size)
        self._least_harmful_first = sorted(usable, key=lambda result: -result.equal_gain.size)

    def symmetries(self) -> list[tuple[Node, float]]:
        """The symmetries whose views are as good as the clean one, with their gains.

        The best has a node of its own, and the others share one, which leaves depth for more.
        """
        proven = [
            result
            for result in self._least_harmful_first
            if result.option.op in self._hints.symmetries and result.equal_gain.size > 0
        ]
        nodes = [replace(result.option, p=0.5) for result in proven]
        if len(nodes) > 2:
            others = [result.option for result in proven[1:]]
            nodes[1:] = [Node(ANY_OF, p=round(1 - 1 / len(nodes), 2), choices=others)]
        return [(node, result.equal_gain.size) for node, result in zip(nodes, proven, strict=False)]

    def for_round(
        self, number: int, added: Sequence[Node], tried: Sequence[Node]
    ) -> list[Proposal]:
        """The likeliest first: the usual ops, then sets of harmless ops, then the last set again.

        Single ops follow. There are many, so one often leads by chance, and they need more lead.
        """
        if number == 0:
            likely = self._usual_ops()
        elif number == 1:
            likely = self._harmless_sets(added)
        else:
            likely = [node for node in added[-1:] if node.choices]
        needed = 1.0 if number > 1 else self._hints.required_lead / 2
        singles = self._singles([*tried, *likely])
        proposals = [Proposal(node, needed) for node in likely]
        return proposals + [Proposal(node, 2.0 if number else 1.0) for node in singles]

    def _usual_ops(self) -> list[Node]:
        nodes: list[Node] = []
        for op in self._hints.usual_ops:
            results = {r.option.magnitude: r for r in self._best_first if r.option.op == op}
            by_size = [results[size] for size in self._ops[op].trials if size in results]
            by_size = by_size or list(results.values())  # the user's own magnitudes
            # A short training hides the harm of a magnitude that removes what the model needs.
            nodes += [
                result.option
                for place, result in enumerate(by_size[:_USUAL_OP_MAGNITUDES])
                if not place or result.equal_gain.exceeds(-_TOLERATED_HARM)
            ]
        return nodes

    def _harmless_sets(self, added: Sequence[Node]) -> list[Node]:
        """Sets of harmless ops, each at the strongest magnitude that is still harmless."""
        taken = {ANY_OF, *(part.op for node in added for part in node.nodes())}
        strongest = {
            result.option.op: result.option
            for result in self._least_harmful_first
            if result.option.op not in taken and result.gain.exceeds(-_TOLERATED_HARM)
        }
        harmless = [strongest[op] for op in sorted(strongest)]
        groups = [
            [o for o in harmless if self._family(o) in group] for group in self._hints.family_sets
        ]
        sets = (Node(ANY_OF, choices=group) for group in [*groups, harmless] if len(group) > 1)
        return list(dict.fromkeys(sets))

    def _singles(self, tried: Sequence[Node]) -> list[Node]:
        """The best option of each family that has not been tried; then each at full strength.

        Only a strong magnitude removes a spurious cue, and the screen ranks such magnitudes low.
        """
        ops = {part.choices or part.op for node in tried for part in node.nodes()}
        families = {self._family(node) for node in tried if node.magnitude is not None}
        best_of_family: dict[object, Node] = {}
        for result in self._best_first:
            option, family = result.option, self._family(result.option)
            if (option.choices or option.op) not in ops and family not in families:
                best_of_family.setdefault(family, replace(option, p=0.5))
        strongest = {r.option.choices or r.option.op: r.option for r in self._least_harmful_first}
        best = list(best_of_family.values())
        stronger = (replace(strongest[node.choices or node.op], p=0.5) for node in best)
        return list(dict.fromkeys([*best, *stronger]))

    def _family(self, node: Node) -> object:
        return node.choices or self._ops[node.op].family
