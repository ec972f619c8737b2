"""The jobs as functions: DataFrames in, DataFrames out."""
