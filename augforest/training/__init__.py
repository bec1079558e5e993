"""The training loop, and the data and losses that it runs on."""
