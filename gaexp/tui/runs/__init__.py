"""Starts runs, and tracks their progress through their stores."""
