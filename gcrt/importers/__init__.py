"""Readers of ONNX and TFLite files. They translate each node into calls of `layers` and the `Builder`."""
