"""Assigners: which object, if any, each prior learns."""
