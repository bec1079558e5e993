"""Timing rivals against each other, and printing the ratios."""

import statistics
import time

# A peer that takes this many times as long as another in a first trial gets no more rounds.
HOPELESS = 2


def seconds_per_call(contestants, rounds, finish=lambda: None, warm_up=True):
    """The median over interleaved rounds, after one to warm up.

    `contestants` maps a name to a function and the inputs of a round.
    """
    times = {name: [] for name in contestants}
    for _ in range(warm_up + rounds):
        for name, (function, inputs) in contestants.items():
            finish()
            started = time.perf_counter()
            for item in inputs:
                function(item)
            finish()
            times[name].append((time.perf_counter() - started) / len(inputs))
    return {name: statistics.median(values[warm_up:]) for name, values in times.items()}


def race(ours, peers, rounds, others=None):
    """The seconds of `ours`, of the fastest of `peers`, and of each of `others`."""
    if len(peers) > 1:
        short = {name: (f, inputs[: -(-len(inputs) // 2)]) for name, (f, inputs) in peers.items()}
        trial = seconds_per_call(short, 1)
        peers = {n: peer for n, peer in peers.items() if trial[n] < HOPELESS * min(trial.values())}
    seconds = seconds_per_call({"ours": ours, **peers, **(others or {})}, rounds)
    return seconds["ours"], min(seconds[name] for name in peers), *map(seconds.get, others or {})


def mean(values):
    return statistics.geometric_mean(values)


def figure(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.{1 if value >= 0.95 else 2}f}"


def print_table(title, rows):
    """Each row is a dict from headings to cells, and is printed as it arrives."""
    for number, row in enumerate(rows):
        if not number:
            print(f"\n{title}\n\n|", " | ".join(row), "|\n|---|" + "---:|" * (len(row) - 1))
        cells = (cell if isinstance(cell, str) else figure(cell) for cell in row.values())
        print("|", " | ".join(cells), "|", flush=True)


def ratio_row(work, goal, results, **more):
    """`results` maps a tree to our seconds and the peer's."""
    ratios = {name: own[1] / own[0] for name, own in results.items()}
    microseconds = 1e6 * mean(own[0] for own in results.values())
    summary = {
        "Goal": str(goal),
        "Mean": f"**{figure(mean(ratios.values()))}**",
        "µs": microseconds,
    }
    return {"Work": work, **summary, **more, **ratios}
