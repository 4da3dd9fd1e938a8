"""Protocols between two parties who each hold data."""
