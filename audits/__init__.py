"""Checks of a privacy claim: from a transcript alone, or by rerunning the code."""
