"""Fused forms for CUDA, through cupyx.jit. A thread scores one row.

Each kernel is built for its model's shapes, so that loops over columns unroll.
"""
