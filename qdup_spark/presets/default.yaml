# Every family that earns its cost, sentence embeddings included. These are the settings' own defaults.
