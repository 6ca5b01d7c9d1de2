"""Experience: each frame stored once, stacked and augmented when sampled."""
