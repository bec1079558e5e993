"""Working out each attribute's role, which says what it has a row for.

A role is one of `names.ROLES`, or the name of another attribute that this one has a row for each
entry of: `face`, an index such as `edge_label_index`, or `x_s` in a pair of graphs.
"""
