"""Translating files with structure. Each format finds its text, and writes translations in its place."""
