"""The (op, magnitude) options that a search chooses from."""

from collections.abc import Iterable
from dataclasses import replace

from augforest.domains import Domain
from augforest.policy.node import IDENTITY, Node
from augforest.policy.ops import resolve


def options_from(ops: Iterable[str | Node] | None, domain: Domain, paper: bool) -> list[Node]:
    """A name stands for the op at each of its usual magnitudes, and a node for just itself."""
    if ops is None:
        if paper:
            return list(domain.paper_space)
        ops = domain.ops
    options: list[Node] = []
    for number, entry in enumerate([ops] if isinstance(ops, str | Node) else ops):
        if not isinstance(entry, str | Node) or (isinstance(entry, Node) and entry.children):
            raise TypeError(
                f"ops[{number}] must be an op's name or a childless Node, such as 'rotate' or "
                f"Node('rotate', (-10, 10)), not {entry!r}; to offer a transform, name it "
                "with register_op"
            )
        node = Node(entry) if isinstance(entry, str) else replace(entry, p=1)
        node = resolve(node, domain.ops, f"ops[{number}]")
        if node.op == IDENTITY:
            continue  # Adding nothing always competes.
        if isinstance(entry, Node):
            options.append(node)
            continue
        published = [option for option in domain.paper_space if paper and option.op == entry]
        options += published or [Node(entry, size) for size in domain.ops[entry].trials]
    if not options:
        raise ValueError("ops names nothing to search; list some ops, or leave it out for all")
    # The order breaks ties, so it must not depend on how `ops` was listed.
    return sorted(set(options), key=repr)
