"""What to do with a finished run: act with it, score it, film it and export it."""
