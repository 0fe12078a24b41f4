"""The settings of a training run and of an evaluation, checked before anything is loaded."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from detlab.data.pipeline.augment import Augment
from detlab.data.settings import DataSettings
from detlab.settings import Settings
from detlab.training.schedule import Schedule

SECONDS_IN = {"h": 3600, "m": 60, "s": 1}


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    term = r"(\d+(?:\.\d+)?)([hms])"
    if not re.fullmatch(f"({term})+", value):
        raise ValueError("it should look like 90s, 5m or 1h30m")
    return sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(term, value))


def _unset_if_minus_one(value: Any) -> Any:
    return None if value == -1 else value


type Length = Annotated[PositiveInt | None, BeforeValidator(_unset_if_minus_one)]
type Precision = Literal["auto", 32, "32", "32-true", "bf16", "bf16-mixed", 16, "16", "16-mixed"]


class Hardware(Settings):
    """The `trainer` keys that evaluation shares with training."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: PositiveInt = 1  # on each machine
    num_nodes: PositiveInt = 1
    precision: Precision = "auto"
    fast_path: bool = True
    deterministic: bool = False


class TrainerSettings(Hardware):
    max_epochs: Length = None
    max_steps: Length = None
    accumulate_grad_batches: PositiveInt = 1
    check_val_every_n_epoch: PositiveInt | Literal["auto"] = "auto"
    log_every_n_steps: PositiveInt = 10
    compile: bool = False
    activation_checkpointing: bool = False

    @property
    def passes(self) -> int:
        """The forward passes of one step, over all devices."""
        return self.devices * self.num_nodes * self.accumulate_grad_batches


class LoggerSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str = "detlab"
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    tags: tuple[str, ...] = ()
    images: bool = False  # whether drawn predictions, which show the user's images, go to W&B


class TrainConfig(Settings):
    command: Literal["train"]
    finds_batch_size: bool = Field(default=False, exclude=True)  # `data.batch_size` is then a stand-in
    choices: dict[str, str]
    seed: Annotated[NonNegativeInt, Field(lt=2**32)]
    time: Annotated[PositiveFloat | None, BeforeValidator(_as_seconds)]
    weights: str | None = None
    class_map: dict[str, str] = Field(default_factory=dict)
    metric: str
    max_dets: PositiveInt
    backend: Literal["hotcoco", "pycocotools"]
    data: DataSettings
    augment: Augment
    schedule: Schedule
    trainer: TrainerSettings
    logger: LoggerSettings
    model: dict[str, Any]
    backbone: dict[str, Any]
    neck: dict[str, Any]
    loss: dict[str, Any]
    box_loss: dict[str, Any]
    assigner: dict[str, Any]
    proposals: dict[str, Any]
    roi: dict[str, Any]
    nms: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _auto_batch_size(cls, values: Any) -> Any:
        if values["data"].get("batch_size") != "auto":
            return values
        passes = TrainerSettings.parse(values["trainer"], "trainer").passes
        return values | {"finds_batch_size": True, "data": values["data"] | {"batch_size": passes}}
