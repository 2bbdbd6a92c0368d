/* The kernels on vectors of 8 doubles, for processors with AVX-512. */
#define DOUBLES
#define LANES 8
#define WIDE 1
#define EXPORTED(name) name##_double_8
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "transformer.h"
