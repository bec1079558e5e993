"""The CUDA tests, and then the GPU's speed table.

python -m benchmarks.gpu
"""

import subprocess
import sys

import torch


def main():
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device, so the tests would all be skipped")
    commands = [["pytest", "-q", "-k", "cuda"], ["benchmarks.speed", "--device", "cuda"]]
    sys.exit(max(subprocess.run([sys.executable, "-m", *own]).returncode for own in commands))


if __name__ == "__main__":
    main()
