"""File access, size limits and message formatting."""
