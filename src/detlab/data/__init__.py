"""From label files to one annotation table, and from that table to batches."""
