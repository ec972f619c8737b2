"""The question graph, on GraphFrames."""
