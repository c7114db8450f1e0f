"""The terminal UI. It starts each run as a detached process, and never writes to a store."""
