"""The fused forms of the primitives for the CPU, compiled by Numba."""
