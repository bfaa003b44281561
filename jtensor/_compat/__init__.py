"""Standing in for PyTorch: its name, its command line and its process-wide settings."""
