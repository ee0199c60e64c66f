"""What becomes of a device when its lease, its owner or its supplier goes."""
