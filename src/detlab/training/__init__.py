"""The training loop: LightningModules, schedules, weight averaging and tracking."""
