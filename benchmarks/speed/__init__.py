"""Time each interface against its peers: `python -m benchmarks.speed`."""
