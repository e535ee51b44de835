"""Stands in for vLLM where there is no card. entrypoints/cli/main.py is its server."""
