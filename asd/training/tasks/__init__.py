"""One LightningModule for each way to learn."""
