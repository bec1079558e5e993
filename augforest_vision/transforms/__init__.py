"""Trees and forests as torchvision transforms, and the samples that they take."""
