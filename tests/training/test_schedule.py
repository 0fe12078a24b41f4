import pytest
import torch
from torch import nn

from detlab.training.config import TrainConfig
from detlab.training.ema import WeightAverage
from detlab.training.optimizers import build_optimizer, guard_step
from detlab.training.progress import Plan, Progress
from detlab.training.schedule import Schedule


def test_the_coco_schedule():
    schedule = Schedule(warmup=0.1, decay=(2 / 3, 8 / 9))
    factors = [schedule.factor(step, step / 90_000) for step in (0, 499, 999, 59_999, 60_001, 80_001)]
    assert factors == pytest.approx([0.001, 0.5, 1, 1, 0.1, 0.01])


@pytest.mark.parametrize(("decay", "halfway"), [("linear", 0.5), ("cosine", 0.5)])
def test_warm_up_fits_a_short_run(decay, halfway):
    schedule = Schedule(warmup=0.1, decay=decay)
    assert schedule.factor(2, 0.1) >= 0.9
    assert (schedule.factor(10, 0.5), schedule.factor(20, 1)) == pytest.approx((halfway, 0))


def test_auto_gives_small_datasets_more_epochs():
    assert [Schedule().epochs_for(images) for images in (5, 200, 2000, 118_000)] == [300, 80, 25, 12]


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("5m", 300), ("1.5h", 5400), ("1h30m", 5400), (45, 45)]
)
def test_durations(text, seconds):
    from pydantic import TypeAdapter

    assert TypeAdapter(TrainConfig.__annotations__["time"]).validate_python(text) == seconds


@pytest.mark.parametrize(("step_seconds", "validation_seconds"), [(0.1, 1), (2, 9), (0.5, 20)])
def test_a_run_against_the_clock_anneals_and_ends_on_its_budget(step_seconds, validation_seconds):
    plan, progress = Plan(None, 300, 25, "auto", validation_in_steps=5), Progress(step_seconds=step_seconds)
    shares, validations = [], 0
    while progress.done < 1:
        progress.step, progress.seconds = progress.step + 1, progress.seconds + step_seconds
        progress.done = progress.share_done(plan)
        shares.append(progress.done)
        if progress.validation_due(plan) or progress.done >= 1:
            progress.seconds += validation_seconds
            progress.validation_seconds, progress.validated_at = validation_seconds, progress.seconds
            validations += 1
    assert 290 <= progress.seconds <= 300
    assert shares[-2] > 0.95
    assert 2 <= validations <= 2 + 300 / (15 * validation_seconds)


@pytest.mark.parametrize(
    ("epochs", "every", "expected"),
    [(4, "auto", [1, 2, 3, 4]), (7, 3, [3, 6]), (80, "auto", range(7, 80, 7))],
)
def test_when_a_run_of_fixed_length_validates(epochs, every, expected):
    plan = Plan(10 * epochs, None, 10, every, 1)
    assert [s / 10 for s in range(1, 10 * epochs + 1) if Progress(step=s).validation_due(plan)] == list(
        expected
    )


def test_after_twenty_steps_the_average_is_nearer_the_live_weights_than_the_initial_ones():
    live = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(live.weight)
    average = WeightAverage(live)
    for step in range(1, 21):
        live.weight.data.fill_(step)
        average.update(live, step)
    assert 18 < average.detector.weight.item() < 20


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_a_guarded_step_clips_as_torch_does_and_skips_what_is_not_finite(name):
    torch.manual_seed(0)
    ours = nn.Conv2d(3, 4, 3, bias=False).to(memory_format=torch.channels_last)
    plain = nn.Parameter(ours.weight.detach().contiguous())
    optimizer = build_optimizer(ours, Schedule(optimizer=name, lr=0.1, weight_decay=0.01))
    options = {"lr": 0.1, "weight_decay": 0.01}
    reference = (
        torch.optim.AdamW([plain], **options)
        if name == "adamw"
        else torch.optim.SGD([plain], momentum=0.9, **options)
    )
    for scale in (torch.nan, 5, 0.01, torch.inf, 3):
        gradient = scale * torch.randn_like(plain)
        ours.weight.grad = gradient.clone(memory_format=torch.channels_last)
        guard_step(optimizer, max_norm=1.0, loss_scale=1.0)
        optimizer.step()
        if gradient.isfinite().all():
            plain.grad = gradient
            nn.utils.clip_grad_norm_([plain], 1.0)
            reference.step()
        torch.testing.assert_close(ours.weight, plain)
