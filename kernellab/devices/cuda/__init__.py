"""The GPU, through CuPy. Whatever can be decided without one is decided above the device contract."""
