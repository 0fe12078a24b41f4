"""Networks that turn pixels into feature levels."""
