"""Each module here defines `WORKLOADS`."""
