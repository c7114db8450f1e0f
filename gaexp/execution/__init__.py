"""Execution of an experiment: trial keys, the trial loop, worker pools and the scheduler."""
