"""Running a detector: predictions in original-image pixels, and the stopwatch."""
