"""Vocabularies, tokenizers and batches of token IDs."""
