"""The GABO paper's Table 1, and whether a frozen augmenter helps a fresh model.

python -m benchmarks.gabo path/to/molhiv path/to/BBBP.csv.gz
python -m benchmarks.gabo path/to/molhiv --full   # the paper's size, for a GPU
"""

import shutil
from functools import partial

import numpy as np
import torch
from torch_geometric.loader import DataLoader

import augforest
from augforest.training.metrics import mean_auroc
from augforest_graph import MoleculeGIN, fit_baseline, load_molecules
from benchmarks import records

SMALL = {"width": 64, "layers": 3, "dropout": 0.2}
FULL = {"width": 256, "layers": 5, "dropout": 0.5}
# The small model trains for about this many steps, within these epochs.
STEPS, LEAST_EPOCHS, MOST_EPOCHS = 3000, 12, 40
BATCH_SIZE = 128
# Each method has one setting and three tries at it, on the first seed's validation score.
TRIALS = {
    "plain": ("dropout", (0.0, 0.2, 0.5)),
    "noise": ("strength", (0.03, 0.2, 1.0)),
    "flag": ("strength", (0.001, 0.01, 0.05)),
    "gin": ("augmenter_rate", (1e-3, 3e-3, 1e-2)),
}
ROWS = {"plain": "plain", "noise": "noise", "flag": "FLAG"}
ROWS |= {"gabo-noise": "GABO, noise", "classic": "GABO, classic", "gin": "GABO, GIN"}
FROZEN = {"encoder": "fresh, saved encoder", "augmenter": "fresh, saved encoder and augmenter"}


class Bench:
    def __init__(self, molecules, folder, full):
        self.molecules, self.folder = molecules, folder
        self.sizes = FULL if full else SMALL
        epochs = np.clip(STEPS * BATCH_SIZE // len(molecules.train), LEAST_EPOCHS, MOST_EPOCHS)
        self.options = {"epochs": 100 if full else int(epochs), "batch_size": BATCH_SIZE}
        self.options |= {"learning_rate": 1e-3 if full else 6e-3, "progress": False}

    def make_model(self, **changes):
        return MoleculeGIN(len(self.molecules.tasks), **self.sizes | changes)

    def run(self, method, value, seed):
        stem = f"{method}-{value}-{seed}"
        result = records.remembered(
            self.folder / f"{stem}.json", partial(self._train, method, value, seed, stem)
        )
        shutil.rmtree(self.folder / stem, ignore_errors=True)
        print(self.folder.name, stem, f"validation {result['validation']:.1f}", flush=True)
        return result

    def _train(self, method, value, seed, stem):
        data = self.molecules.train, self.molecules.val
        options = {**self.options, "seed": seed, "checkpoint": self.folder / stem}
        if method == "plain":
            fit = fit_baseline(partial(self.make_model, dropout=value), *data, **options)
        elif method in FROZEN:
            policy = augforest.load(self.folder / f"gin-{value}-{seed}.safetensors")
            model = partial(self._fresh_model, policy, method == "augmenter")
            fit = fit_baseline(model, *data, **options | {"seed": 1000 + seed})
        elif method in ("noise", "flag"):
            options |= {"method": method, "strength": value, "encoder": "encoder"}
            fit = fit_baseline(self.make_model, *data, **options)
        else:
            options |= {"generator": method.removeprefix("gabo-"), "augmenter_rate": value}
            fit = augforest.fit_gabo(self.make_model, *data, encoder="encoder", **options)
            fit.save(self.folder / f"{stem}.safetensors")
        return {
            "validation": max(fit.report.scores),
            "test": self._test_score(fit.model),
            "phi": fit.report.phi_norms,
        }

    def _fresh_model(self, policy, augmented):
        model = policy.attach(self.make_model())
        return model if augmented else policy.detach(model)

    @torch.no_grad()
    def _test_score(self, model):
        graphs, device = self.molecules.test, next(model.parameters()).device
        logits = torch.cat([model(batch.to(device)) for batch in DataLoader(graphs, BATCH_SIZE)])
        return 100 * mean_auroc(logits, torch.cat([graph.y for graph in graphs]))


def measure(bench, seeds):
    """The table's columns: each method's setting, and its validation and test scores."""
    chosen = {
        method: max(values, key=lambda value: bench.run(method, value, 0)["validation"])
        for method, (_, values) in TRIALS.items()
    }
    names = ROWS | FROZEN
    runs = [
        {name: bench.run(m, chosen.get(m, chosen["gin"]), seed) for m, name in names.items()}
        for seed in range(seeds)
    ]
    columns = {"chosen": {ROWS[m]: f"{TRIALS[m][0]}={value}" for m, value in chosen.items()}}
    pairs = [(ROWS["gin"], "plain"), (ROWS["gin"], "FLAG"), tuple(reversed(FROZEN.values()))]
    for kind in ("validation", "test"):
        scores = [{name: result[kind] for name, result in run.items()} for run in runs]
        gains = {f"{a} minus {b}": records.cell(records.gains(scores, a, b), "+") for a, b in pairs}
        columns[kind] = records.score_cells(scores, []) | gains
    return dict(reversed(columns.items()))


def main():
    parser = records.parser_for("Measure GABO against its baselines.", "gabo")
    parser.add_argument("--full", action="store_true", help="5 layers of width 256, 100 epochs")
    parser.add_argument("--labels", help="the column to predict, where a table has several")
    args = parser.parse_args()
    for path in args.paths:
        name = records.name_of(path) + "-full" * args.full
        bench = Bench(load_molecules(path, labels=args.labels), args.out / name, args.full)
        columns = measure(bench, args.seeds)
        records.print_table({f"{name}, {kind}": cells for kind, cells in columns.items()})


if __name__ == "__main__":
    main()
