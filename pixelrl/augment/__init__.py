"""Augmentations, and the expression language that combines them."""
