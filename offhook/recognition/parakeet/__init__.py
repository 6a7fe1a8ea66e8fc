"""Parakeet TDT, a transducer. The network is written in torch, and is exported to ONNX Runtime for a CPU."""
