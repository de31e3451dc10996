"""Estimates of a policy's discounted return from the data alone."""
