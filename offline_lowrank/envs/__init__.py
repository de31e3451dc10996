"""Environments: MDPs with known answers, Gymnasium envs and rollouts."""
