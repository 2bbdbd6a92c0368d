/* The kernels on vectors of 16 floats, for processors with AVX-512. */
#define LANES 16
#define EXPORTED(name) name##_16
#define TARGET "avx512f,avx512dq,fma"
#define SUPPORTED (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "rotated_adam.h"
