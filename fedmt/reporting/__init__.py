"""report.html: a self-contained file that opens offline."""
