"""The back end for every op on any device, and for gradients: kornia's functions on whole batches.

Every decision is made on the host, from the paths, and no value is read from the device. Images
whose next op is the same get it together, so the number of GPU operations depends on the tree and
not on the batch.
"""
