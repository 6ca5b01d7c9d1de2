"""Environments in worker processes, for `--envs N`."""
