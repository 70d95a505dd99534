"""ONNX: `writing` needs torch, and `runtime` does not."""
