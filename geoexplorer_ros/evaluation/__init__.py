"""Protocols, baselines and scores."""
