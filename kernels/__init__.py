"""CUDA sources for NVRTC, and the vector primitives of the host kernels."""
