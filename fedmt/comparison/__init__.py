"""Strategy comparisons: planning, running and summarizing their runs."""
