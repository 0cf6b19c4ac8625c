"""What the CPU kernels stand on: compilation, vectors, threads and memory."""
