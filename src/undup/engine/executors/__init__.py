"""Executors that run tasks on threads or on Ray."""
