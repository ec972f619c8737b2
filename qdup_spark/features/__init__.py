"""Feature families, one per file. Nothing here imports Spark."""
