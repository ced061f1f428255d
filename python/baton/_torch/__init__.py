"""From a PyTorch model to a program. Nothing else in the package needs PyTorch."""
