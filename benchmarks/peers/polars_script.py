"""Reads the CSV file INPUT with Polars, and writes it to OUTPUT."""

import sys

import polars as pl

if __name__ == "__main__":
    pl.read_csv(sys.argv[1]).write_csv(sys.argv[2])
