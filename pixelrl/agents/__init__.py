"""The learning rules. They see tensors, and no environment, replay or log."""
