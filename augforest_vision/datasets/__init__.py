"""Reading a folder of images as a data set."""
