"""Published graph policies, as trees. None of them was learned by this library."""

from augforest.policy.node import ANY_OF, Node
from augforest_graph.domain import PAPER_OPS
from augforest_graph.transform import TreeTransform


def graphcl(share: float = 0.2) -> TreeTransform:
    """One of the four ops of GraphCL (You et al., 2020) for each graph, at its default share."""
    return TreeTransform(Node(ANY_OF, choices=[Node(op, share) for op in PAPER_OPS]))
