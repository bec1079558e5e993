"""A tree as text."""

from collections.abc import Iterator, Mapping

from augforest.policy.node import Node


def describe_op(node: Node) -> str:
    """A node's op and magnitude, such as `rotate(-15..15)`."""
    if node.choices:
        return f"{node.op}({', '.join(map(describe_op, node.choices))})"
    if isinstance(node.magnitude, tuple):
        return f"{node.op}({node.magnitude[0]:.4g}..{node.magnitude[1]:.4g})"
    return node.op if node.magnitude is None else f"{node.op}({node.magnitude:.4g})"


def describe_tree(root: Node, importances: Mapping[str, float]) -> str:
    """A line for each node, then the importances. ASCII, so that any console or log takes it."""
    lines = list(_lines(root, "", ""))
    if importances:
        width = max(map(len, importances))
        lines.append("importances (fall in validation loss):")
        lines += [f"  {op:<{width}}  {score:.4f}" for op, score in importances.items()]
    return "\n".join(lines)


def _lines(node: Node, lead: str, indent: str) -> Iterator[str]:
    yield f"{lead}{describe_op(node)}  p={node.p:.3g}"
    for place, child in enumerate(node.children, start=1):
        twig, below = ("`-- ", "    ") if place == len(node.children) else ("|-- ", "|   ")
        yield from _lines(child, indent + twig, indent + below)
