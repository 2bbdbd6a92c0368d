/* The kernels on vectors of 4 doubles: AVX2 on x86, and whatever the compiler has elsewhere. */
#define DOUBLES
#define LANES 4
#define WIDE 0
#define EXPORTED(name) name##_double_4
#include "forward.h"
#include "layer.h"
#include "modes.h"
#include "transformer.h"
