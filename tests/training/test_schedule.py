import pytest
import torch
from torch import nn

from detlab.errors import DetlabError
from detlab.models.parts import build_detector
from detlab.ops.switchable import SwitchableAtrousConv2d
from detlab.training.config import TrainConfig
from detlab.training.ema import WeightAverage
from detlab.training.optimizers import build_optimizer, guard_step, set_rates
from detlab.training.progress import Plan, Progress
from detlab.training.schedule import Schedule
from tests.helpers import composed
from tests.in_process import train
from tests.options import option, options


def test_the_coco_schedule():
    schedule = Schedule(warmup=0.1, decay=(2 / 3, 8 / 9))
    factors = [schedule.factor(step, step / 90_000) for step in (0, 499, 999, 59_999, 60_001, 80_001)]
    assert factors == pytest.approx([0.001, 0.5, 1, 1, 0.1, 0.01])


@pytest.mark.parametrize(("decay", "halfway"), [("linear", 0.5), ("cosine", 0.5)])
def test_warm_up_fits_a_short_run(decay, halfway):
    schedule = Schedule(warmup=0.1, decay=decay)
    assert schedule.factor(2, 0.1) >= 0.9
    assert (schedule.factor(10, 0.5), schedule.factor(20, 1)) == pytest.approx((halfway, 0))


def named(name):
    return Schedule.parse(option("schedule", name))


@pytest.mark.parametrize(
    ("name", "length", "rates"),
    [
        ("2x", 180, {119: 1e-2, 121: 1e-3, 159: 1e-3, 161: 1e-4}),
        ("3x", 270, {209: 1e-2, 211: 1e-3, 249: 1e-3, 251: 1e-4}),
        ("ssd", 120, {79: 1e-3, 81: 1e-4, 99: 1e-4, 101: 1e-5}),
        ("yolov1", 135, {0: 1e-3, 74: 1e-2, 76: 1e-3, 104: 1e-3, 106: 1e-4}),
        ("yolov2", 160, {59: 1e-3, 61: 1e-4, 89: 1e-4, 91: 1e-5}),
        ("yolov3", 500, {0.499: 5e-4, 399: 1e-3, 401: 1e-4, 449: 1e-4, 451: 1e-5}),
        ("yolov5", 300, {1.5: 0.004975, 150: 0.00505, 300: 1e-4}),
        ("efficientdet", 300, {0: 0.008, 1: 0.08, 100: 0.06, 300: 0}),
        ("centernet", 140, {0: 1.25e-4, 89: 1.25e-4, 91: 1.25e-5, 119: 1.25e-5, 121: 1.25e-6}),
    ],
)
def test_each_papers_rates(name, length, rates):
    """Lengths are in the paper's own unit: epochs, or thousands of steps."""
    schedule = named(name)
    actual = {at: schedule.lr * schedule.factor(round(1000 * at), at / length) for at in rates}
    assert actual == pytest.approx(rates, rel=1e-3)


@pytest.mark.parametrize(
    "name", sorted(set(options("schedule")) - {"none", "rtdetr"})
)  # RT-DETR's never falls
@pytest.mark.parametrize("steps", [20, 2000])
def test_each_schedule_peaks_and_anneals_in_a_run_of_any_length(name, steps):
    schedule = named(name)
    factors = [schedule.factor(step, (step + 0.5) / steps) for step in range(steps)]
    assert min(factors) > 0
    assert 0.85 < max(factors) <= 1
    assert factors[-1] <= 0.1


def test_one_cycle_is_torchs():
    schedule, steps = named("one_cycle"), 1000
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1, momentum=0.9)
    reference, group = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1, steps), optimizer.param_groups[0]
    for step in range(steps - 1):
        ours = schedule.factor(step, (step + 1) / steps), schedule.momentum_at(step, (step + 1) / steps)
        assert ours == pytest.approx((group["lr"], group["momentum"]), abs=4e-3)
        optimizer.step()
        reference.step()


def test_yolov5s_momentum_warms_up_and_stays():
    assert [named("yolov5").momentum_at(0, done) for done in (0, 0.01, 1)] == pytest.approx(
        [0.8, 0.937, 0.937]
    )


@pytest.mark.parametrize(
    ("name", "kind", "bias_decay"),
    [("1x", "SGD", 1e-4), ("yolov5", "SGD", 0), ("centernet", "Adam", 0), ("one_cycle", "AdamW", 0)],
)
def test_the_optimiser_is_the_schedules(name, kind, bias_decay):
    layer = nn.Linear(2, 2)
    optimizer = build_optimizer(layer, named(name))
    set_rates(optimizer, 0.5, 0.7)
    [group] = [group for group in optimizer.param_groups if any(p is layer.bias for p in group["params"])]
    assert (type(optimizer).__name__, group["weight_decay"]) == (kind, bias_decay)
    assert (group["lr"], group.get("momentum") or group["betas"][0]) == (named(name).lr / 2, 0.7)
    assert group.get("nesterov", False) == (name == "yolov5")


def test_a_run_moves_the_momentum(tmp_path):
    run = train(tmp_path, "schedule=one_cycle", "trainer.max_steps=3")
    group = torch.load(run.last)["training"]["optimizer"]["param_groups"][0]
    assert group["betas"][0] == pytest.approx(named("one_cycle").momentum_at(2, 2.5 / 3))


@pytest.mark.parametrize(
    "values",
    [
        {"nesterov": True},
        {"warmup_momentum": 0.8},
        {"warmup_lr_factor": 0.1},
        {"final_lr_factor": 0.1, "decay": [0.5]},
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(values):
    with pytest.raises(DetlabError, match=f"schedule.{next(iter(values))} needs"):
        Schedule.parse(values, "schedule")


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


@pytest.mark.parametrize(("seconds", "due"), [(270, True), (286, False)])
def test_no_validation_takes_the_time_kept_for_the_last(seconds, due):
    progress = Progress(step=50, seconds=seconds, step_seconds=1, validation_seconds=10)
    assert progress.validation_due(Plan(None, 300, 25, 1, validation_in_steps=5)) == due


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


@pytest.mark.parametrize("name", ["adamw", "adam", "sgd", "nesterov"])
def test_a_guarded_step_clips_as_torch_does_and_skips_what_is_not_finite(name):
    torch.manual_seed(0)
    ours = nn.Conv2d(3, 4, 3, bias=False).to(memory_format=torch.channels_last)
    plain = nn.Parameter(ours.weight.detach().contiguous())
    settings = {"lr": 0.1, "weight_decay": 0.01}
    if "adam" not in name:
        name, settings = "sgd", settings | {"momentum": 0.9, "nesterov": name == "nesterov"}
    optimizer = build_optimizer(ours, Schedule(optimizer=name, **settings))
    kinds = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}
    reference = kinds[name]([plain], **settings)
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


@pytest.mark.parametrize("addition", ["backbone.sac=true", "backbone.dcn=v2"])
def test_the_backbones_rate_follows_its_filters_whatever_is_added_to_them(addition):
    rates = []
    for words in ([], [addition]):
        detector = build_detector(composed("backbone=resnet18", "model.width=8", *words), 1)
        for weight in detector.backbone.parameters():
            if weight.ndim > 1 and weight.any():
                weight.data *= 3 * 2**0.5 / weight.data.flatten(1).norm(dim=1).mean()
        optimizer = build_optimizer(detector, Schedule(lr=1, backbone_lr_factor="auto"))
        rates.append(max(group["lr"] for group in optimizer.param_groups))
    assert rates == pytest.approx([3, 3])


@pytest.mark.parametrize(("optimizer", "share"), [("adamw", 0.03), ("sgd", 1)])
def test_under_adam_the_layers_that_steer_a_convolution_learn_slowly(optimizer, share):
    layer = SwitchableAtrousConv2d(torch.nn.Conv2d(4, 4, 3, padding=1), dcn="v1")
    groups = build_optimizer(layer, Schedule(optimizer=optimizer, lr=1.0)).param_groups
    rates = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    assert [rates[p] for p in (layer.weight, layer.weight_change, layer.switch.weight)] == [1, 1, share]
