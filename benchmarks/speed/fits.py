"""The search's step and the training loop, against what one would write by hand."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric.loader import DataLoader

import augforest
from augforest.policy.domain import domain_named
from augforest.search.paper import PROBABILITIES
from augforest_graph import GIN
from augforest_vision.models import small_cnn
from benchmarks.speed import graphs
from benchmarks.speed.pictures import batch_of, photographs
from benchmarks.speed.timing import seconds_per_call

IMAGES, BATCH_SIZE, EPOCHS = 1000, 100, 10


class Images:
    name, domain = "32 px images", "vision"

    def __init__(self, folder):
        self._images = batch_of(photographs(IMAGES, 32, folder))
        self._labels = torch.arange(IMAGES) % 10
        self.data = list(zip(self._images, self._labels.tolist(), strict=True))
        self.others = [(255 - image, label) for image, label in self.data[:BATCH_SIZE]]
        self.make_model = partial(small_cnn, 3, 10)

    def batches(self, count, shuffle=False, augment=lambda batch: batch):
        for rows in (torch.randperm if shuffle else torch.arange)(count).split(BATCH_SIZE):
            yield augment(self._images[rows]) / 255, self._labels[rows]


class Graphs:
    domain = "graph"

    def __init__(self, path):
        self.name, self.data = path.stem, graphs.graphs_in(path)
        self.others = [g.clone().update({"x": 1 - g.x}) for g in self.data[:BATCH_SIZE]]
        self.make_model = partial(GIN.for_dataset, self.data)

    def batches(self, count, shuffle=False, augment=lambda batch: batch):
        for batch in DataLoader(self.data[:count], BATCH_SIZE, shuffle):
            yield augment(batch), batch.y


def bare_training(problem, count, epochs):
    model = problem.make_model()
    optimizer = torch.optim.AdamW(model.parameters(), 6e-3, weight_decay=0.02, fused=True)
    steps = epochs * -(-count // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, max(steps, 4))
    for _ in range(epochs):
        for inputs, labels in problem.batches(count, shuffle=True):
            F.cross_entropy(model(inputs), labels, label_smoothing=0.1).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    return model.eval()


def each_pair_in_turn(problem):
    model, domain = bare_training(problem, BATCH_SIZE, 1), domain_named(problem.domain)
    with torch.no_grad():
        for option in dict.fromkeys(domain.paper_space):
            for p in PROBABILITIES:
                policy = domain.transform(replace(option, p=p))
                for inputs, labels in problem.batches(len(problem.data), augment=policy):
                    F.cross_entropy(model(inputs), labels)


def paper_step(problem):
    options = {"epochs": 1, "max_depth": 1, "batch_size": BATCH_SIZE, "progress": False}
    train = problem.others
    augforest.fit_tree(problem.make_model, train, problem.data, search="paper", **options)


def our_training(problem):
    """The seconds in the loop, without those for reading and checking the data."""
    options = {"seeds": 1, "epochs": EPOCHS, "batch_size": BATCH_SIZE, "progress": False}
    test = problem.others[:20]
    return augforest.compare(problem.make_model, [None], problem.data, test, **options).seconds[
        "none"
    ][0]


def rows(options):
    for problem in [Images(options.photos), *map(Graphs, options.graphs[:1])]:
        inside = []
        contestants = {
            "ours": (lambda own, inside=inside: inside.append(our_training(own)), [problem]),
            "bare": (lambda own: bare_training(own, len(own.data), EPOCHS), [problem]),
        }
        loops = seconds_per_call(contestants, options.rounds)
        loop = torch.tensor(inside[1:]).median().item()
        contestants = {"ours": (paper_step, [problem]), "each": (each_pair_in_turn, [problem])}
        steps = seconds_per_call(contestants, 1, warm_up=False)
        yield {
            "Data": problem.name,
            "Each pair in turn, over a step (goal 10)": f"{steps['each'] / steps['ours']:.1f}",
            "Our loop, over a bare one (goal 1.05)": f"{loop / loops['bare']:.2f}",
            "With reading and checking the data": f"{loops['ours'] / loops['bare']:.2f}",
        }
