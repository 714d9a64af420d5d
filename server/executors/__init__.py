"""The transports that deliver requests to clients."""
