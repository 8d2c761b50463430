"""Fused forms for CUDA, through cupyx.jit.

Each kernel is built for its model's shapes, so that loops over columns unroll. A kernel has
no arrays of its own but shared memory; the compiler keeps a thread's cells of it in registers.
"""
