"""From the text that a user has to the text that NVRTC takes. Nothing here calls the compiler."""
