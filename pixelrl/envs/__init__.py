"""Simulators, and the wrapper that turns any of them into stacks of frames."""
