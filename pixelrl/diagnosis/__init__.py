"""Saying why a run has not learnt, from its logs alone."""
