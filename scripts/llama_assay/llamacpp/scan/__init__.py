"""What a GGUF holds and which kernels it reaches, from its header alone."""
