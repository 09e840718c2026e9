"""The two ways to compare a pair of models.

A protocol is a module with `describe`, `prepare` for one model and `compare` for a pair.
"""
