"""What a task's frames, or a run's encoder, show of the simulator's state."""
