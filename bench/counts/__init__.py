"""Counts what the CUDA kernels ask of memory, by running their source on the host."""
