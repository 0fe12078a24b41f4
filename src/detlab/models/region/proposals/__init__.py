"""Where a region detector's candidate boxes come from."""
