"""What every layer needs: random streams, the terminal, users' modules and plain files."""
