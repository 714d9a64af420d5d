"""A training run: initialization, the loop of rounds, validation and checkpoints."""
