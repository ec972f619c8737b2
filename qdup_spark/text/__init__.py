"""Cleaning, tokens, word vectors and the sentence encoder. Nothing here imports Spark."""
