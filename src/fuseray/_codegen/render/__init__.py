"""From the IR to source text: LLVM assembly, CUDA C or OpenCL C."""
