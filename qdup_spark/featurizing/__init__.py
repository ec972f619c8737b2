"""Runs the text families on Spark, and stores what they make."""
