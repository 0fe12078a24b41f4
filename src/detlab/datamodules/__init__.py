"""A LightningDataModule for each dataset format."""
