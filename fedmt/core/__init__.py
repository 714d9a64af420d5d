"""Utilities that every layer uses. Nothing here imports PyTorch."""
