"""Run from the checkout, as in `python -m examples.demo`."""
