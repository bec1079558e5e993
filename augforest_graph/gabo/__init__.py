"""GABO: a neural augmenter of node embeddings, learnt by bilevel optimisation."""
