"""From an annotation table to batches: resizing, augmentation, sampling and padding."""
