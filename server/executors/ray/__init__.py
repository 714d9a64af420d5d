"""Clients in Ray actors."""
