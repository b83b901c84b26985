extern "C" __attribute__((global)) void scale(float *x) { *x *= 2; }
