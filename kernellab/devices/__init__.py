"""One small contract and its two implementations. Each is imported only in a worker."""
