"""What the end-to-end tests stand on: the binary, a hub, and small models."""
