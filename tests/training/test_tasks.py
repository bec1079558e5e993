import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from augforest.data.samples import digest_of_target
from augforest.training.scoring import Scorer
from augforest.training.tasks import TASKS, task_for
from tests.search.toy import bars, evidence, fit


def scorer_for(labels):
    task = task_for(labels, None)
    return Scorer(task, task.collate(labels), torch.device("cpu"))


def test_unknown_labels_are_left_out_of_the_loss():
    logits, labels = torch.randn(50, 3), torch.randint(2, (50, 3)).float()
    labels[torch.rand(50, 3) < 0.3] = torch.nan
    known = ~labels.isnan()
    expected = log_loss(labels[known], logits[known].sigmoid())
    assert task_for(labels, None).loss(logits, labels).item() == pytest.approx(expected, rel=1e-5)


def test_the_calibrated_loss_is_the_least_over_temperatures():
    labels = torch.randint(5, (300, 1))
    logits = torch.randn(300, 5) + 2 * torch.eye(5)[labels[:, 0]]
    least = min(
        log_loss(labels, (logits.double() * s).softmax(1)) for s in np.linspace(0.5, 4, 100)
    )
    for confidence in (0.2, 1, 9):
        loss = scorer_for(labels)(logits * confidence).loss
        assert loss == pytest.approx(least, abs=1e-3)


def test_a_leads_error_is_the_paired_standard_error():
    labels = torch.randn(25, 1)
    first, second = labels + torch.randn(2, 25, 1)
    scorer = scorer_for(labels)
    falls = ((second - labels) ** 2 - (first - labels) ** 2)[:, 0]
    lead = scorer(first).lead_over(scorer(second))
    assert lead == pytest.approx((falls.mean().item(), falls.std().item() / 5), rel=1e-4)
    assert scorer(first).lead_over(scorer(second * torch.nan)).exceeds(1000)


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("classes", lambda z: z.softmax(1)),
        ("multilabel", torch.sigmoid),
        ("regression", torch.clone),
    ],
)
def test_predictions_are_averaged_as_probabilities(name, link):
    first, second = torch.randn(2, 10, 3) * 5
    mixed = TASKS[name]((3,)).average(first, second, 0.25)
    assert torch.allclose(link(mixed), 0.75 * link(first) + 0.25 * link(second), atol=1e-5)


def test_a_label_cut_from_a_wider_table_is_read_as_its_copy_is():
    label = torch.rand(5, 20)[1:2, 3]
    assert digest_of_target(label) == digest_of_target(torch.tensor([label.item()]))


def test_labels_of_another_librarys_tensor_type_are_read_as_plain_ones():
    class Annotated(torch.Tensor):
        pass

    data = [(image, torch.tensor(label).as_subclass(Annotated)) for image, label in bars(48, 0)]
    assert evidence(fit(train=data, max_depth=1)) == evidence(fit(max_depth=1))
