/* The kernels on vectors of 16 floats, for processors with AVX-512. */
#define LANES 16
#define WIDE 1
#define EXPORTED(name) name##_float_16
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "transformer.h"
#include "rotated_adam.h"
