/* The kernels on vectors of 8 floats: AVX2 on x86, and whatever the compiler has elsewhere. */
#define LANES 8
#define EXPORTED(name) name##_8
#define TARGET "avx2,fma"
#define SUPPORTED (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "rotated_adam.h"
