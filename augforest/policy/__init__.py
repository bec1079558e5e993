"""Policies as data: trees, their ops, their files, and drawing paths through them."""
