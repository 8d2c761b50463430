"""The hot primitives: each in its Array API form, with fused forms in the subpackages."""
