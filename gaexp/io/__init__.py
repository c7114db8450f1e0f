"""Reading files and DataFrames into a `Table`, and writing CSV.

The reader of each format locates the data rows and returns a `RawTable`, which `build_table`
converts column by column. pandas is imported only when a table is read.
"""
