"""Recorded episodes: reading Minari's and LeRobot's, and writing Minari's."""
