"""What finding duplicates in a corpus needs that has nothing to do with Spark. `search` runs on this alone."""
