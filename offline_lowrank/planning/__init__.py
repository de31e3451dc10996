"""Planning in a learned model under a pessimistic penalty."""
