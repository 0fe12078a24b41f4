"""Comparing finished runs, from their folders alone: no dataset, no torch and no account."""
