"""Triton kernels, one operation a file. Each has a reference implementation in torch that defines it."""

import os

import torch

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.10 would otherwise stop fusing multiply-adds.

# Without a GPU, Triton's interpreter runs the kernels. It must be selected before Triton is imported.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
