"""Fitting a policy's Q to the logged rows: as a table, on features, or as a network."""
