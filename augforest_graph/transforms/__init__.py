"""The PyG transforms, and how they read and write a graph. Start at `editor`."""
