"""Timing rivals against each other."""

import statistics
import time


def seconds_per_call(contestants, inputs, rounds, finish=lambda: None):
    """The median over interleaved rounds, after one round to warm up."""
    times = {name: [] for name in contestants}
    for _ in range(1 + rounds):
        for name, function in contestants.items():
            finish()
            started = time.perf_counter()
            for item in inputs:
                function(item)
            finish()
            times[name].append((time.perf_counter() - started) / len(inputs))
    return {name: statistics.median(values[1:]) for name, values in times.items()}
