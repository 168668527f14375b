"""A detector at work: ONNX export, live monitoring and the server."""
