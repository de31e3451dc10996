"""Coverage, values and suboptimality."""
