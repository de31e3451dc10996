"""The public functions. They import the heavy parts only when needed."""
