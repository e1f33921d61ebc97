"""JIT compilation, thread pools, the memory limit, logging and subprocesses."""
