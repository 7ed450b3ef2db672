"""What a binary offers its callers: kernels, their parameters, and variables."""
