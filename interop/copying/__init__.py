"""One copy planner, with a host and a CUDA executor."""
