"""Ablations: grids, executors, statistics and reports."""
