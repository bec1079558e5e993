"""The same trees, built from other libraries' ops."""
