"""From the screen's verdicts to the few nodes that are worth training with."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from augforest.domains import Domain
from augforest.policy.node import ANY_OF, Node
from augforest.search.screen import Screened

_STAPLE_MAGNITUDES = 2
# In standard errors of the screen.
_TOLERATED_HARM = 1.0


class Proposal(NamedTuple):
    """`doubt` is the lead over adding nothing, in standard errors, that the node must exceed."""

    node: Node
    doubt: float


class Proposals:
    def __init__(self, screened: Sequence[Screened], domain: Domain) -> None:
        usable = [result for result in screened if math.isfinite(result.loss)]
        self._ops, self._hints = domain.ops, domain.hints
        self._best_first = sorted(usable, key=lambda result: -result.gain.size)
        self._gentlest_first = sorted(usable, key=lambda result: -result.even_gain.size)

    def symmetries(self) -> list[tuple[Node, float]]:
        """The symmetries whose views are as good as the clean one, with their gains.

        The best has a node of its own, and the others share one, which leaves depth for more.
        """
        proven = [
            result
            for result in self._gentlest_first
            if result.option.op in self._hints.symmetries and result.even_gain.size > 0
        ]
        nodes = [replace(result.option, p=0.5) for result in proven]
        if len(nodes) > 2:
            others = [result.option for result in proven[1:]]
            nodes[1:] = [Node(ANY_OF, p=round(1 - 1 / len(nodes), 2), choices=others)]
        return [(node, result.even_gain.size) for node, result in zip(nodes, proven, strict=False)]

    def for_round(
        self, number: int, added: Sequence[Node], tried: Sequence[Node]
    ) -> list[Proposal]:
        """The likeliest first: staples, then blends, then more of the blend that won.

        Single ops fill the other places. They are many, so one of them often leads by chance.
        """
        if number == 0:
            likely = self._staples()
        elif number == 1:
            likely = self._blends(added)
        else:
            likely = [node for node in added[-1:] if node.choices]
        doubt = 1.0 if number > 1 else -self._hints.optimism / 2
        singles = self._singles([*tried, *likely])
        proposals = [Proposal(node, doubt) for node in likely]
        return proposals + [Proposal(node, 2.0 if number else 1.0) for node in singles]

    def _staples(self) -> list[Node]:
        nodes: list[Node] = []
        for op in self._hints.staples:
            results = {r.option.magnitude: r for r in self._best_first if r.option.op == op}
            ladder = [results[size] for size in self._ops[op].trials if size in results]
            ladder = ladder or list(results.values())  # the user's own magnitudes
            # A short race hides the harm of a magnitude that destroys a cue; the screen sees it.
            nodes += [
                result.option
                for rung, result in enumerate(ladder[:_STAPLE_MAGNITUDES])
                if not rung or result.even_gain.exceeds(-_TOLERATED_HARM)
            ]
        return nodes

    def _blends(self, added: Sequence[Node]) -> list[Node]:
        """Sets of harmless ops, each at the strongest magnitude that is still harmless."""
        taken = {ANY_OF, *(part.op for node in added for part in node.nodes())}
        strongest = {
            result.option.op: result.option
            for result in self._gentlest_first
            if result.option.op not in taken and result.gain.exceeds(-_TOLERATED_HARM)
        }
        harmless = [strongest[op] for op in sorted(strongest)]
        groups = [[o for o in harmless if self._family(o) in group] for group in self._hints.blends]
        blends = (Node(ANY_OF, choices=group) for group in [*groups, harmless] if len(group) > 1)
        return list(dict.fromkeys(blends))

    def _singles(self, tried: Sequence[Node]) -> list[Node]:
        """The best option of each family that has not had its turn; then each at full strength.

        Only a strong magnitude breaks a shortcut in the training data, and the screen dislikes it.
        """
        ops = {part.choices or part.op for node in tried for part in node.nodes()}
        families = {self._family(node) for node in tried if node.magnitude is not None}
        champions: dict[object, Node] = {}
        for result in self._best_first:
            option, family = result.option, self._family(result.option)
            if (option.choices or option.op) not in ops and family not in families:
                champions.setdefault(family, replace(option, p=0.5))
        strongest = {r.option.choices or r.option.op: r.option for r in self._gentlest_first}
        best = list(champions.values())
        bolder = (replace(strongest[node.choices or node.op], p=0.5) for node in best)
        return list(dict.fromkeys([*best, *bolder]))

    def _family(self, node: Node) -> object:
        return node.choices or self._ops[node.op].family
