"""Protocols in which a trusted curator holds the table."""
