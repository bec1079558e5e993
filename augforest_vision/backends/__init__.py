"""The two ways to run a policy: kornia on any device, and compiled kernels in host memory."""
