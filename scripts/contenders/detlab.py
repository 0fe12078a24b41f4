"""The whole of `detlab train`: loading, Lightning, clipping, the moving average and logging are on the clock."""

from torch.optim.optimizer import register_optimizer_step_post_hook

from contenders.turns import LEARNING_RATE, Turns
from detlab.cli.main import main

RESNET = ["backbone=resnet50", "backbone.frozen_stages=2", "backbone.norm=frozen"]
# With torchvision's numbers of proposals and samples, which are the largest of the peers'.
REGIONS = ["model.samples=512", "proposals.training_candidates=2000", "proposals.training_count=2000"]
MODELS = {
    "retinanet": [*RESNET, "model.anchors=fixed", "neck.extra_levels_from=neck", "box_loss=l1"],
    "faster_rcnn": [*RESNET, *REGIONS, "proposals.anchors=fixed"],
    "mask_rcnn": [*RESNET, *REGIONS, "proposals.anchors=fixed"],
    "fcos": RESNET,
    "ssd": ["backbone.frozen_stages=0", "model.anchors=fixed", "data.resize=stretch"],
    "detr": [*RESNET, "data.resize=longest", "data.max_size=null"],
}

turns = Turns()
work = turns.work
register_optimizer_step_post_hook(lambda *_: turns.step_ended())
main(
    [
        *("train", f"model={work.model}", *MODELS[work.model], "backbone.pretrained=false", "augment=flip"),
        *(f"data.root='{work.folder}'", f"data.size={max(work.size)}", f"data.batch_size={work.batch}"),
        *("schedule.optimizer=sgd", f"schedule.lr={LEARNING_RATE}", "logger=none"),
        *("trainer.max_steps=1000000", "trainer.check_val_every_n_epoch=1000000"),
        *(f"trainer.accelerator={work.device}", f"trainer.precision={'bf16-mixed' if work.half else 32}"),
        *(f"hydra.run.dir='{work.folder}/run'", *work.overrides),
    ]
)
