"""The server: the training loop, and the executors that reach clients."""
