"""What runs in a compile worker."""
