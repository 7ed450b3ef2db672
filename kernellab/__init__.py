"""A Jupyter lab for writing, understanding and tuning CUDA kernels."""
