"""What runs inside the kernels' processes. The server imports none of it."""
