"""The heads on top of an encoder, and their optimiser."""
