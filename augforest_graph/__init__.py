"""Reserved for graph policies. This release has none."""
