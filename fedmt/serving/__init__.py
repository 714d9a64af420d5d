"""The HTTP server of `fedmt serve`."""
