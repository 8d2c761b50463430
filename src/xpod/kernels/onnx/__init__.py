"""Fused forms that are single ONNX operators."""
