"""The requests and responses between server and client, independent of their transport."""
