"""Checks a spec and builds its experiment: the tasks, and the arms that run on each."""
