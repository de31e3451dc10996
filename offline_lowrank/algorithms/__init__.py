"""Learners, each a thin layer over the models and planners."""
