"""Deploying a detector: ONNX export, live monitoring and the HTTP server."""
