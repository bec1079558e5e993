import gc
import itertools
import shutil

import pytest
import torch
from torch import nn
from torch_geometric.data import Batch

import augforest
from augforest_graph import GIN, fit_baseline
from augforest_graph.gabo.bilevel import Bilevel
from augforest_graph.presets import gabo_paper
from tests.gabo.toy import QUICK, Net, evidence, fit, graphs, values
from tests.helpers import needs_cuda

# Before a fit, these steps tell whether a checkpoint is of the same training.
PROBE_STEPS = 2


def watched(on_forward, categorical=False):
    def hook(module, args):
        on_forward(module, args[0])

    def make_model():
        model = Net(categorical)
        model.register_forward_pre_hook(hook)
        return model

    return make_model


@pytest.mark.parametrize("transform", ["bias", "scale", "shifted_scale"])
@pytest.mark.parametrize("generator", ["noise", "classic", "gin"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_each_pair_trains_a_classifier_and_moves_all_of_its_augmenter(generator, transform, device):
    options = {"generator": generator, "transform": transform, "device": device, "epochs": 5}
    policy, unmoved = fit(True, **options), fit(True, augmenter_rate=0, **options)
    assert max(policy.report.scores) > 80
    assert min(policy.report.phi_norms) > 0
    for ours, theirs in zip(*(p.augmenter.parameters() for p in (policy, unmoved)), strict=True):
        assert not torch.equal(ours, theirs)


def test_it_learns_to_shake_a_feature_that_misleads():
    """The second column gives the label away, but in the pseudo-validation set it is wrong."""
    train, hidden = graphs(200), []

    def spy(model, batch):
        if not model.training:
            hidden.extend(batch.number.tolist())

    for number, graph in enumerate(train):
        graph.number = torch.tensor([number])
    val = graphs(40, 1)
    for graph in val:
        graph.number = torch.tensor([-1])
    options = {**QUICK, "update_interval": 1, "generator": "noise", "pseudo_share": 0.2}
    augforest.fit_gabo(watched(spy), train, val, **options)
    pseudo = {n for n in hidden if n >= 0 and hidden.count(n) > 3}
    assert len(pseudo) > 35
    for graph in train + val:
        lies = int(graph.number) in pseudo or graph.number < 0
        graph.x[:, 1] = (2 * graph.y - 1) * (-1 if lies else 1)

    options |= {"epochs": 15, "optimizer": lambda p: torch.optim.SGD(p, 0.1, momentum=0.5)}
    learned, unmoved = (
        augforest.fit_gabo(Net, train, val, augmenter_rate=rate, **options) for rate in (0.03, 0)
    )
    batch = Batch.from_data_list(train)
    noise = (learned(batch).x - learned(batch).x).std(0)
    assert noise.argmax() == 1
    assert noise[1] > 3 * noise[2]
    assert learned.report.scores[-1] > unmoved.report.scores[-1] + 50


@pytest.mark.parametrize("split", ["random", "scaffold"])
def test_each_split_has_one_use(split, monkeypatch):
    pytest.importorskip("rdkit")
    train, val = graphs(100), graphs(20, 1)
    for number, graph in enumerate(train + val):
        graph.number, graph.smiles = number, f"C1{'C' * (2 + number % 20)}1{'O' * (number % 3)}"
    trained, outer = set(), set()
    hypergradient = Bilevel.hypergradient

    def spy(self, clean):
        outer.update(clean.collated_inputs().number.tolist())
        return hypergradient(self, clean)

    monkeypatch.setattr(Bilevel, "hypergradient", spy)
    make_model = watched(
        lambda model, batch: model.training and trained.update(batch.number.tolist())
    )
    augforest.fit_gabo(make_model, train, val, pseudo_split=split, update_interval=2, **QUICK)
    assert (len(trained), len(outer), trained | outer) == (90, 10, set(range(100)))
    assert len({number % 20 for number in outer}) == 2 or split == "random"


def test_it_stops_early_and_keeps_the_best_epoch():
    def scripted(scores):
        # The first call only tells this metric from others.
        remaining = iter([0, *scores])
        return lambda logits, targets: next(remaining)

    stopped = fit(epochs=9, patience=2, metric=scripted([1, 5, 2, 3, 9]))
    assert (stopped.report.scores, stopped.report.best_epoch) == ((1, 5, 2, 3), 1)
    assert "epoch 2: 5, norm of phi" in str(stopped.report)
    earlier = fit(epochs=9, patience=1, metric=scripted([1, 5, 2]))
    assert evidence(stopped)[:2] == evidence(earlier)[:2]
    assert evidence(stopped)[:2] != evidence(fit(epochs=9, patience=1, metric=scripted([5, 1])))[:2]


@pytest.mark.parametrize("preset", [{}, gabo_paper() | {"rate_drops": (1, 3), "epochs": 5}])
def test_an_interrupted_fit_resumes_to_the_same_result(preset, tmp_path):
    def counted_fit(stop_at=None, **options):
        calls = itertools.count()

        def on_forward(*args):
            if next(calls) == stop_at:
                raise KeyboardInterrupt

        settings = {"epochs": 5, "update_interval": 3, "unrolled_steps": 2, **preset, **options}
        return evidence(fit(True, watched(on_forward, True), **settings)), next(calls)

    whole, calls = counted_fit()
    with pytest.raises(KeyboardInterrupt):
        counted_fit(int(0.6 * calls), checkpoint=tmp_path)
    resumed, resumed_calls = counted_fit(checkpoint=tmp_path)
    assert resumed == whole
    assert resumed_calls < 0.8 * calls
    assert len(list(tmp_path.glob("*weights*"))) <= 4
    with pytest.raises(ValueError, match="another generator"):
        counted_fit(checkpoint=tmp_path, generator="noise")


def test_the_preset_drops_the_rates_to_a_fifth(monkeypatch):
    rates, step = [], torch.optim.SGD.step

    def spy(self):
        rates.append((self.defaults["weight_decay"], round(self.param_groups[0]["lr"], 6)))
        return step(self)

    monkeypatch.setattr(torch.optim.SGD, "step", spy)
    fit(**gabo_paper() | {"rate_drops": (1, 2), "epochs": 3})
    del rates[:PROBE_STEPS]
    assert [rate for decay, rate in rates if decay == 5e-4] == [0.1] * 4 + [0.02] * 4 + [0.004] * 4
    assert {rate for decay, rate in rates if decay == 0.01} == {0.1, 0.02, 0.004}


def test_memory_stays_flat_over_epochs():
    counts = []

    def metric(logits, targets):
        gc.collect()
        counts.append(sum(type(value) is torch.Tensor for value in gc.get_objects()))
        return len(counts)

    fit(True, epochs=5, unrolled_steps=2, metric=metric)
    assert counts[-1] == counts[-3]


def test_the_data_and_the_random_state_are_left_alone():
    train, state = graphs(70), torch.get_rng_state()
    policy = fit(train=train)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(a.x, b.x) for a, b in zip(train, graphs(70), strict=True))
    assert not policy.model._forward_pre_hooks
    assert evidence(policy) == evidence(fit()) != evidence(fit(seed=1))


def test_our_gin_takes_it_on_graphs_without_features():
    train = graphs(70)
    for graph in train:
        graph.num_nodes, graph.edge_index = graph.num_nodes, graph.edge_index[:, 2:]
        del graph.x
    options = {"encoder": "encoder", "update_interval": 2, **QUICK}
    policy = augforest.fit_gabo(lambda: GIN.for_dataset(train), train, **options)
    assert len(set(policy.report.phi_norms)) == 3


def with_a_bag():
    model = Net(True)
    model.embed = nn.Sequential(nn.Unflatten(0, (-1, 1)), nn.EmbeddingBag(6, 8))
    return model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoder": None}, "name the layer of the model that embeds"),
        ({"encoder": "embd"}, "Did you mean 'embed'"),
        ({"encoder": "head"}, "gives each node a row"),
        ({"encoder": "unused"}, "calls 'unused' 0 times"),
        ({"generator": "gcn"}, "'noise', 'classic' or 'gin'"),
        ({"transform": "shift"}, "shifted_scale"),
        ({"unrolled_steps": 3}, "1 to 2"),
        ({"update_interval": 100}, "raise epochs"),
        ({"pseudo_split": "scaffold"}, "load_molecules"),
        ({"pseudo_share": 10}, "between 0 and 1"),
        ({"optimizer": torch.optim.RMSprop}, "SGD, Adam or AdamW"),
        ({"learning_rate": 1e38}, "lower the learning rate"),
        ({"make_model": with_a_bag}, "second derivative"),
    ],
)
def test_bad_arguments_name_the_cause_and_the_cure(arguments, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        fit(True, **arguments)


def embeddings_seen(method, **options):
    """For each training pass: phi, and the gradient that reached the perturbed embeddings."""
    passes = []

    class Spy(Net):
        def forward(self, batch):
            clean = self.embed.weight[batch.x].detach()
            logits = super().forward(batch)
            if self.training and batch.x.requires_grad:
                phi = batch.x.detach() - clean
                batch.x.register_hook(lambda slope: passes.append((phi, slope)))
            return logits

    data = graphs(70, 0, True)
    options |= {"method": method, "encoder": "embed", **QUICK}
    return fit_baseline(lambda: Spy(True), data, graphs(30, 1, True), **options), passes[
        PROBE_STEPS:
    ]


def test_flag_climbs_the_loss_between_the_passes_of_a_step():
    result, passes = embeddings_seen("flag", strength=0.1)
    assert len(passes) == 3 * 3 * 5
    for (phi, slope), (later, _) in itertools.pairwise(passes[:3]):
        torch.testing.assert_close(later, phi + 0.1 * slope.sign())
    assert passes[3][0].abs().max() <= 0.1
    assert max(result.report.scores) > 80


def test_the_noise_baseline_is_uniform_and_plain_has_none():
    noisy, passes = embeddings_seen("noise", strength=0.5)
    phi = torch.cat([phi for phi, _ in passes])
    assert (phi.abs().max(), phi.std()) == pytest.approx((0.5, 0.5 / 3**0.5), rel=0.03)
    assert noisy.report.phi_norms[0] == pytest.approx(phi.norm(dim=1).mean().item(), rel=0.05)
    plain, passes = embeddings_seen("plain")
    assert not any(phi.any() for phi, _ in passes)
    assert values(plain.model) != values(noisy.model)


def test_the_epochs_of_a_damaged_file_are_trained_again(tmp_path):
    whole = evidence(fit(checkpoint=tmp_path / "intact"))
    for path in (tmp_path / "intact").glob("trial-epoch-[12]*"):
        folder = shutil.copytree(tmp_path / "intact", tmp_path / path.stem)
        (folder / path.name).write_bytes(path.read_bytes()[:100])
        assert evidence(fit(checkpoint=folder)) == whole
