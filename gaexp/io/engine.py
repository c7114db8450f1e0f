"""Polars, for modules to import lazily from here, so that its side effect is undone."""

import signal

import polars as pl

__all__ = ["pl"]

# Its handler restarts system calls, so that Ctrl+C would no longer interrupt a wait or a read.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)
