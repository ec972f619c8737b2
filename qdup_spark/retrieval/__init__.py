"""Finding the duplicates in a corpus on Spark: questions, candidates, scores and clusters."""
