"""The network's maths, written once against the kernel contract. Nothing here knows of files or classes."""
