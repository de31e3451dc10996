"""Datasets: the Transitions container, its spaces, and one reader per source."""
