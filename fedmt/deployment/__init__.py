"""Training across machines: the server, the sites and their directories."""
