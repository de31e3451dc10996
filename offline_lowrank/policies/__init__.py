"""Policies: what the evaluator needs of one, and the kinds we store."""
