"""Compiles kernels, caches them on disk, and runs their tasks on threads."""
