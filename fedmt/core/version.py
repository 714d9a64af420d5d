"""The release, which a server and its sites must share."""

__version__ = "0.3.0"
