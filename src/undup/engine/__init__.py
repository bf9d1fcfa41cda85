"""Runs stages of parallel tasks, and stores the datasets that they exchange."""
