"""Policies as transforms of other libraries."""
