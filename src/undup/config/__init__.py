"""Options and their validation. No module here imports NumPy."""
