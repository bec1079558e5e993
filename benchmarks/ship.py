"""Copy the first run's policies from the benchmarks into the packages, with their evidence.

python -m benchmarks.ship runs   # after the quality, forest and gabo benchmarks

It is always the first seed or fold, so that no policy is chosen by its test score.
"""

import argparse
import json
from pathlib import Path

import augforest
from augforest.policy.domain import all_domains
from benchmarks.gabo import TRIALS

CNN, GIN = "augforest_vision.models.small_cnn, 40 epochs", "augforest_graph.GIN, 40 epochs"
# The name in the benchmark's results, the data, the model and the argument of the command.
TREES = {
    "cifar10": ("cifar10", "1,500 images of CIFAR-10 (Krizhevsky, 2009)", CNN, ""),
    "eurosat": ("eurosat", "1,500 images of EuroSAT (Helber et al., 2019) at 32 px", CNN, ""),
    "fashion_mnist": (
        "fashion_mnist",
        "1,500 images of Fashion-MNIST (Xiao et al., 2017)",
        CNN,
        "",
    ),
    "retinamnist": ("retinamnist", "RetinaMNIST (Yang et al., 2023)", CNN, ".npz"),
    "proteins": ("PROTEINS", "4 of 5 folds of PROTEINS (Borgwardt et al., 2005)", GIN, ".zip"),
    "nci1": ("NCI1", "4 of 5 folds of NCI1 (Wale et al., 2008)", GIN, ".zip"),
}


def read(path):
    return json.loads(path.read_text())


def ship(name, source, scores, own, **facts):
    scores = {"this policy" if k == own else k: round(v, 2) for k, v in scores.items()}
    if scores["this policy"] < scores["none"]:
        print(f"{name} loses to no augmentation, and is not shipped: {scores}")
        return
    policy = augforest.load(source)
    policy.provenance |= {"origin": "learned", **facts, "test_scores": scores}
    policy.save(next(d.shipped[name].source for d in all_domains() if name in d.shipped))
    print(name, scores)


def main():
    parser = argparse.ArgumentParser(description="Ship the benchmarks' policies.")
    parser.add_argument("runs", type=Path, help="holds quality/, forest/ and gabo/")
    runs = parser.parse_args().runs
    for name, (key, data, model, suffix) in TREES.items():
        folder = runs / "quality" / f"{key}-0"
        ship(
            *(name, folder / "race.json", read(folder / "result.json"), "learned"),
            data=data,
            model=model,
            command=f"python -m benchmarks.quality path/to/{key}{suffix}",
            metric="accuracy, %",
        )
    folder = runs / "forest" / "cifar10-0"
    ship(
        *("photos_and_tiles", folder / "forest.json", read(folder / "result.json")["average"]),
        own="full forest",
        data="1,200 colour and 600 grey images of CIFAR-10, and 600 of EuroSAT, at 32 px",
        model=CNN,
        command="python -m benchmarks.forest path/to/cifar10 --satellite path/to/eurosat",
        metric="accuracy, %",
    )
    folder = runs / "gabo" / "molhiv"

    def best(method):
        results = {v: read(folder / f"{method}-{v}-0.json") for v in TRIALS[method][1]}
        return max(results.items(), key=lambda item: item[1]["validation"])

    rate, together = best("gin")
    scores = {"none": best("plain")[1]["test"], "FLAG": best("flag")[1]["test"]}
    scores["its own classifier"] = together["test"]
    scores["its encoder alone"] = read(folder / f"encoder-{rate}-0.json")["test"]
    scores["attached"] = read(folder / f"augmenter-{rate}-0.json")["test"]
    ship(
        *("molhiv", folder / f"gin-{rate}-0.safetensors", scores, "attached"),
        data="ogbg-molhiv (Hu et al., 2020)",
        model="augforest_graph.MoleculeGIN(width=64, layers=3, dropout=0.2), 12 epochs",
        command="python -m benchmarks.gabo path/to/molhiv",
        metric="AUROC, %",
    )


if __name__ == "__main__":
    main()
