# ImageNet's detection task (ILSVRC DET), as its archives unpack.
format: imagenet_det
