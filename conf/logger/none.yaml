# No W&B. The run folder still holds the history, curves and results.
mode: disabled
