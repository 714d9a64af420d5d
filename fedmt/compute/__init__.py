"""Devices, threads and arithmetic on flat tensors."""
