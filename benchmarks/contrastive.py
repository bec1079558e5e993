"""The paper's Table 6: pretrain on every graph, then cross-validate a linear SVM on the features.

python -m benchmarks.contrastive path/to/PROTEINS.zip path/to/NCI1.zip path/to/IMDB-BINARY.zip
"""

from functools import partial

import numpy as np
import torch
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import nn
from torch_geometric.loader import DataLoader

import augforest
from augforest.training.objectives import info_nce
from augforest_graph import GIN
from augforest_graph.datasets.tu import read_tu
from augforest_graph.presets import graphcl
from benchmarks import records

EPOCHS, BATCH_SIZE, WIDTH, FOLDS = 20, 128, 32, 10
# The search sees the labels of this share of the graphs, which are therefore never scored.
SEARCH_SHARE = 0.4


def make_encoder(graphs):
    model = GIN.for_dataset(graphs, width=WIDTH)
    model.head = nn.BatchNorm1d(2 * WIDTH)
    return model


def pretrained_features(graphs, policy, seed):
    """A plain SimCLR loop. With no policy, the features of the untrained encoder."""
    torch.manual_seed(seed)
    encoder = make_encoder(graphs)
    head = nn.Sequential(nn.Linear(2 * WIDTH, 128), nn.ReLU(), nn.Linear(128, 128))
    model = nn.Sequential(encoder, head)
    order = torch.Generator().manual_seed(seed)
    loader = DataLoader(graphs, BATCH_SIZE, shuffle=True, drop_last=True, generator=order)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, EPOCHS * len(loader))
    two_views = augforest.TwoViews(policy)
    for _ in range(EPOCHS if policy else 0):
        for batch in loader:
            optimizer.zero_grad()
            info_nce(*map(model, two_views(batch))).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        return torch.cat([encoder.eval()(batch) for batch in DataLoader(graphs, BATCH_SIZE)])


def cross_validated(features, labels, seed):
    svm = GridSearchCV(LinearSVC(dual=False), {"C": [0.01, 0.1, 1, 10]}, cv=3)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    return cross_val_predict(make_pipeline(StandardScaler(), svm), features, labels, cv=folds)


def run(graphs, seed, folder):
    labels = np.array([int(graph.y) for graph in graphs])
    seen, unseen = train_test_split(
        np.arange(len(graphs)), train_size=SEARCH_SHARE, stratify=labels, random_state=seed
    )
    learned = records.fitted(
        folder / "race",
        partial(make_encoder, graphs),
        [graphs[i] for i in seen],
        objective="contrastive",
        unlabeled=graphs,
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
        seed=seed,
    )
    scores = {}
    for name, policy in {"untrained": None, "GraphCL": graphcl(), "learned": learned}.items():
        guesses = cross_validated(pretrained_features(graphs, policy, seed).numpy(), labels, seed)
        scores[name] = 100 * float((guesses == labels)[unseen].mean())
    return scores


def main():
    args = records.parser_for("Measure the contrastive objective.", "contrastive").parse_args()
    columns = {}
    for path in args.paths:
        name = records.name_of(path)
        runs = records.each_run(args.out, name, args.seeds, partial(run, read_tu(path)))
        columns[name] = records.score_cells(runs, ["GraphCL"])
    records.print_table(columns)


if __name__ == "__main__":
    main()
