"""The Watch tab: live progress, leaderboard and learning curves of a run."""
