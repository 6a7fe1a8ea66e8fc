"""Text normalization and segmentation, without I/O or a clock."""
