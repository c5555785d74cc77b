"""What compiled code stands on: the compiler, arrays, SIMD, sorting and threads."""
