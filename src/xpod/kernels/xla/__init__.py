"""Forms for JAX, where the Array API form compiles or runs badly. XLA fuses the rest."""
