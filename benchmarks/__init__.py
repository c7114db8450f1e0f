"""Times gaexp beside its peers: `python -m benchmarks --help`."""
