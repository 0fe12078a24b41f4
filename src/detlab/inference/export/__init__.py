"""From a detector to one file that ONNX Runtime or OpenVINO runs alone."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before onnxscript, too, can load ONNX Runtime
