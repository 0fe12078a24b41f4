import copy

import pytest
import torch
from torch import nn

from detlab.training.muon import orthogonalised
from detlab.training.optimizers import build_optimizer, guard_step
from detlab.training.schedule import Schedule
from detlab.weights.checkpoint import Checkpoint
from tests.helpers import assert_close
from tests.in_process import command, train

SCHEDULE = Schedule(optimizer="muon", lr=0.01, weight_decay=0.1)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(48, 32), nn.ReLU(), nn.Linear(32, 2))


def step(model, optimizer, seed, factor=1.0):
    inputs = torch.randn(64, 48, generator=torch.Generator().manual_seed(seed))
    (model(inputs).square().mean() * factor).backward()
    guard_step(optimizer, max_norm=10.0, loss_scale=1.0)
    optimizer.step()
    optimizer.zero_grad()


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_singular_values_come_near_one_and_the_vectors_stay(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalised(left * torch.logspace(0, -2, 16) @ right) @ right.T
    assert_close(values, values.diag().diag(), tolerance=1e-3)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.3


def test_a_matrix_moves_as_under_torchs_muon():
    ours, theirs = nn.Linear(48, 32, bias=False), nn.Linear(48, 32, bias=False)
    theirs.load_state_dict(ours.state_dict())
    first, optimizer = ours.weight.detach().clone(), build_optimizer(ours, SCHEDULE)
    reference = torch.optim.Muon(theirs.parameters(), 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for seed in range(3):
        step(ours, optimizer, seed)
        step(theirs, reference, seed)
    assert_close(ours.weight - first, theirs.weight - first, tolerance=0.05)  # theirs works in bf16


def test_a_broken_gradient_leaves_no_trace():
    disturbed, plain = network(), network()
    first, second = (build_optimizer(model, SCHEDULE) for model in (disturbed, plain))
    step(disturbed, first, 5, factor=float("nan"))
    step(disturbed, first, 0)
    step(plain, second, 0)
    assert all(map(torch.equal, disturbed.parameters(), plain.parameters(), strict=True))
    assert not any(map(torch.equal, network().parameters(), plain.parameters(), strict=True))


def test_it_goes_on_from_its_state():
    model = network()
    step(model, optimizer := build_optimizer(model, SCHEDULE), 0)
    resumed = copy.deepcopy(model)
    (again := build_optimizer(resumed, SCHEDULE)).load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(model, optimizer, 1)
    step(resumed, again, 1)
    assert all(map(torch.equal, model.parameters(), resumed.parameters(), strict=True))


def test_the_fast_recipe_trains_and_resumes(tmp_path):
    run = train(tmp_path, "experiment=fast")
    command("train", f"resume={tmp_path}", "trainer.max_epochs=3")
    assert Checkpoint.load(run.last).epoch == 3


@pytest.mark.slow
def test_the_fast_recipe_learns_blood_cells_in_two_hundred_steps(real_data, tmp_path):
    words = f"data.root={real_data / 'bccd'}", "data.size=320", "trainer.max_steps=200", "time=null"
    once = "trainer.check_val_every_n_epoch=100", "logger=none"
    command("train", "experiment=fast", *words, *once, f"hydra.run.dir={tmp_path}")
    assert Checkpoint.load(tmp_path).scores["mAP"] > 0.45
