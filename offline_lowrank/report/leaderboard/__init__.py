"""A leaderboard, from result files and tables of scores."""
