"""Vector instructions for Numba: a vector type, and the register tile that every product runs on."""
