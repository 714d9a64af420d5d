"""Reading, cleaning, splitting and caching parallel corpora."""
