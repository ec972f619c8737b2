"""The saved model. Nothing here imports Spark."""
