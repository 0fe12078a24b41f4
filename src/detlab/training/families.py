"""What each family of detectors adds to the shared LightningModule."""

from detlab.models.dense.detector import DenseDetector
from detlab.training.classical.rounds import CascadeModule, LatentModule, LinearModule, TemplateModule
from detlab.training.module import DetectionModule
from detlab.training.region import RegionModule, SVMModule


class DenseModule(DetectionModule):
    detector: DenseDetector

    def adapt_to_data(self) -> None:
        self.detector.priors.fit(self.data.object_sizes(), self.data.settings.resize_rule.size)


MODULES: dict[str, type[DetectionModule]] = {
    "dense": DenseModule,
    "region": RegionModule,
    "region_svms": SVMModule,
    "corner": DetectionModule,
    "query": DetectionModule,
    "whole_image": DetectionModule,
    "template": TemplateModule,
    "cascade": CascadeModule,
    "hog": LinearModule,
    "dpm": LatentModule,
}
