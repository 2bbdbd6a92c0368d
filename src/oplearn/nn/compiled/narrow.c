/* The kernels on vectors of 8 floats: AVX2 on x86, and whatever the compiler has elsewhere. */
#define LANES 8
#define WIDE 0
#define EXPORTED(name) name##_float_8
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "transformer.h"
#include "rotated_adam.h"
