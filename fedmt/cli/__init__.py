"""The `fedmt` command."""
