"""Settings: their types, their presets, and reading them from files. Nothing here imports torch."""
