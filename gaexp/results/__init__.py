"""Analysis of stored trial results: leaderboards, significance tests, tables and conclusions."""
