"""Asks the user's vLLM what it would build for a model, without weights and without a server."""
