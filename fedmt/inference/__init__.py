"""Translating and scoring."""
