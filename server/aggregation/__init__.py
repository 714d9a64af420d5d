"""Collecting and validating the clients' updates."""
