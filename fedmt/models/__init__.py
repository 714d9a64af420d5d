"""Translation models and their families."""
