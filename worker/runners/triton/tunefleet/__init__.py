"""The Triton runner, and what adapters import from it (docs/triton-kernels.md)."""
