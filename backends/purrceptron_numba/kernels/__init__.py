"""The kernels. Each module holds the compiled tasks of one job, and the code that divides it into them."""
