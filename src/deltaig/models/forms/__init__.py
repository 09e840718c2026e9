"""What readers turn models into. A library's habits are settled by then, so kernels know none."""
