"""Classification and box losses over whole padded batches."""
