"""The typed columns that stages exchange."""
