"""A client: one corpus and its local training."""
