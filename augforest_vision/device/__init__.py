"""The back end for any device, and for gradients: torch operations on whole batches.

Every decision is made on the host, from the programs, and no value is read from the device. Images
whose next steps are of one kind take them together, so the number of kernels depends on the tree
and not on the batch.
"""
