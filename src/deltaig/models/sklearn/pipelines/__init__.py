"""Pipelines: trace the user's columns through the steps, and join them to the final model."""
