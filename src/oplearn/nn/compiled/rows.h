/* The layer norm and the softmax along short rows, LANES rows at a time, forward and backward. */
#pragma once
#include "functions.h"

/* Lane l of the result is the sum, or the largest, of the lanes of x[l]. This overwrites x. */
FAST INLINE vec reduced(vec *x, int largest) {
    bits even;
    for (int l = 0; l < LANES; l++) even[l] = 2 * l;
    _Pragma("GCC unroll 4") for (int count = LANES / 2; count; count /= 2)
        _Pragma("GCC unroll 8") for (int l = 0; l < count; l++) {
            vec a = __builtin_shuffle(x[2 * l], x[2 * l + 1], even);
            vec b = __builtin_shuffle(x[2 * l], x[2 * l + 1], even + 1);
            if (largest) x[l] = larger(a, b);
            else x[l] = a + b;
        }
    return x[0];
}

/* For LANES rows of that length: the sum of a ⊙ b in each, or of a if b is null. */
FAST INLINE vec row_sums(size length, const real *a, const real *b) {
    vec sum[LANES] = {0};
    for (size j = 0; j < length; j += LANES)
        _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++)
            if (b) sum[l] += AT(a + l * length + j) * AT(b + l * length + j);
            else sum[l] += AT(a + l * length + j);
    return reduced(sum, 0);
}

FAST INLINE vec row_maxima(size length, const real *a) {
    vec top[LANES];
    _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++) top[l] = AT(a + l * length);
    for (size j = LANES; j < length; j += LANES)
        _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++)
            top[l] = larger(top[l], AT(a + l * length + j));
    return reduced(top, 1);
}

/* Run over the vectors of LANES rows from row i: `l` is the row among them, and `at` the place. */
#define ROWS(length)                                \
    for (size j = 0; j < (length); j += LANES)      \
        _Pragma("GCC unroll 16") for (size l = 0, at = i * (length) + j; l < LANES; l++, at += (length))

/* unit = v less its mean, times the `scale` that gives each row a variance of one. */
FAST static void standardise(size rows, size length, const real *v, real *unit, real *scale) {
    real mean[LANES];
    for (size i = 0; i < rows; i += LANES) {
        AT(mean) = row_sums(length, v + i * length, 0) / (real)length;
        ROWS(length) AT(unit + at) = AT(v + at) - mean[l];
        AT(scale + i) = row_sums(length, unit + i * length, unit + i * length) / (real)length;
    }
#pragma omp simd simdlen(LANES)
    for (size i = 0; i < rows; i++) scale[i] = 1 / ROOT(scale[i] + (real)1e-5);
    for (size i = 0; i < rows; i += LANES) ROWS(length) AT(unit + at) *= scale[i + l];
}

/* d_v = start + what the gradient d_unit gives. */
FAST static void standardise_backward(size rows, size length, const real *unit, const real *scale,
                                      const real *d_unit, const real *start, real *d_v) {
    real mean[LANES], along[LANES];
    for (size i = 0; i < rows; i += LANES) {
        AT(mean) = row_sums(length, d_unit + i * length, 0) / (real)length;
        AT(along) = row_sums(length, d_unit + i * length, unit + i * length) / (real)length;
        ROWS(length) {
            vec inner = AT(d_unit + at) - mean[l] - along[l] * AT(unit + at);
            AT(d_v + at) = AT(start + at) + inner * scale[i + l];
        }
    }
}

/* s = softmax(factor · s). No share is below 2⁻⁶⁰, which keeps subnormal numbers out of the sums. */
FAST static void softmax(size rows, size length, real factor, real *s) {
    real each[LANES], exponent = factor * (real)1.4426950408889634;
    for (size i = 0; i < rows; i += LANES) {
        AT(each) = row_maxima(length, s + i * length);
        ROWS(length) AT(s + at) = larger(ALL(-60), (AT(s + at) - each[l]) * exponent);
    }
    for (size at = 0; at < rows * length; at += WAYS * LANES) power_of_two(WAYS, &AT(s + at), &AT(s + at));
    for (size i = 0; i < rows; i += LANES) {
        AT(each) = 1 / row_sums(length, s + i * length, 0);
        ROWS(length) AT(s + at) *= each[l];
    }
}

/* Turn d, the gradient of the shares s, into that of what the softmax was given. */
FAST static void softmax_backward(size rows, size length, real factor, const real *s, real *d) {
    real mean[LANES];
    for (size i = 0; i < rows; i += LANES) {
        AT(mean) = row_sums(length, s + i * length, d + i * length);
        ROWS(length) AT(d + at) = factor * AT(s + at) * (AT(d + at) - mean[l]);
    }
}
