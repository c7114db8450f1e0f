"""The result store: plans, trial results and checkpoints, in one SQLite file."""
