"""The CPU: LLVM, and the threads that share a kernel."""
