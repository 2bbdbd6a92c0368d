/* The exponential and GELU on vectors, each to the precision of a `real`. */
#pragma once
#include "matrix.h"

/* Each step below waits for the one before, so several vectors go through them side by side. */
#define WAYS 4
#define EACH _Pragma("GCC unroll 4") for (int w = 0; w < ways; w++)
#define ALL(value) ((vec){0} + (real)(value))

/* Two polynomials, highest power first. EXP2 is 2^f for |f| ≤ 1/2. TAIL is (1 − Φ(z)) / (t Φ′(z))
 * in t = 1 / (1 + 0.2316419 z). For floats that is Abramowitz and Stegun's 26.2.17, good to 1e-7.
 * For doubles both are least-squares fits, good to 2e-14. */
#ifdef DOUBLES
#define MANTISSA 52
#define ROOT __builtin_sqrt
static const real EXP2[] = {1.0210525130072584e-07, 1.3259707767003742e-06, 1.5252647307957162e-05,
                            0.00015403433482871109, 0.0013333558247967889,  0.009618129194258503,
                            0.05550410866433401,    0.24022650695639539,    0.6931471805599521,
                            1.0000000000000133};
static const real TAIL[] = {0.0230249964952294,  -0.229975344038031,     0.9999482954187683,
                            -2.4556203245517625, 3.760197313762136,      -3.9285115315691432,
                            3.090011634282753,   -1.5583145459724257,    0.8372769749113979,
                            -0.0010211580552522241, 0.2572724305477454,  0.22713878314263133,
                            0.23188661294145257};
#else
#define MANTISSA 23
#define ROOT __builtin_sqrtf
static const real EXP2[] = {0.00015404f, 0.00133336f, 0.00961813f, 0.05550411f, 0.24022651f, 0.69314718f, 1.f};
static const real TAIL[] = {1.330274429f, -1.821255978f, 1.781477937f, -0.356563782f, 0.31938153f};
#endif
#define TERMS(polynomial) (int)(sizeof(polynomial) / sizeof(real))
#define SIGN ((bits)(-(vec){0}))

FAST INLINE vec larger(vec a, vec b) {
    bits first = a > b;
    return (vec)(((bits)a & first) | ((bits)b & ~first));
}

FAST INLINE void polynomial(int ways, int terms, const real *factors, const vec *x, vec *sum) {
    EACH sum[w] = ALL(factors[0]);
    _Pragma("GCC unroll 16") for (int i = 1; i < terms; i++) EACH sum[w] = sum[w] * x[w] + factors[i];
}

/* 2^f, for an f that is above the smallest exponent of a float. */
FAST INLINE void power_of_two(int ways, const vec *f, vec *power) {
    const real shift = (integer)3 << (MANTISSA - 1); /* adding it rounds to a whole number */
    vec whole[WAYS], rest[WAYS];
    EACH whole[w] = f[w] + shift, rest[w] = f[w] - (whole[w] - shift);
    polynomial(ways, TERMS(EXP2), EXP2, rest, power);
    EACH power[w] = (vec)((bits)power[w] + ((bits)whole[w] << MANTISSA));
}

/* The normal distribution Φ(z), and its density. */
FAST INLINE void normal(int ways, const vec *z, vec *share, vec *density) {
    vec t[WAYS], f[WAYS], tail[WAYS];
    EACH {
        /* |z| is capped at 9, which keeps subnormal numbers, and their slowness, out of the sums. */
        vec capped = -larger((vec)((bits)z[w] | SIGN), ALL(-9));
        t[w] = 1 / (1 + (real)0.2316419 * capped);
        f[w] = capped * capped * (real)-0.7213475204444817; /* exp(−z²/2) = 2^f */
    }
    power_of_two(ways, f, density);
    EACH density[w] *= (real)0.3989422804014327;
    polynomial(ways, TERMS(TAIL), TAIL, t, tail);
    EACH share[w] = 0.5f + (vec)((bits)(0.5f - density[w] * t[w] * tail[w]) ^ ((bits)z[w] & SIGN));
}

/* h = z Φ(z), and d_z = d_h (Φ(z) + z Φ′(z)) where there is a d_h. */
FAST INLINE void gelu_vectors(int ways, size i, const real *z, real *h, const real *d_h, real *d_z) {
    const vec *value = (const vec *)(z + i);
    vec share[WAYS], density[WAYS];
    normal(ways, value, share, density);
    if (d_h) EACH AT(d_z + i + w * LANES) = AT(d_h + i + w * LANES) * (share[w] + value[w] * density[w]);
    EACH AT(h + i + w * LANES) = value[w] * share[w];
}

/* GELU leaves the memory bus idle, so meanwhile it fetches the four arrays `ahead` into cache. */
FAST static void gelu(size count, const real *z, real *h, const real *d_h, real *d_z,
                      const real *const *ahead) {
    size i = 0;
    for (; i + WAYS * LANES <= count; i += WAYS * LANES) {
        for (int a = 0; a < 4; a++)
            for (int line = 0; line < WAYS * LANES; line += LINE) FETCH(ahead[a] + i + line);
        gelu_vectors(WAYS, i, z, h, d_h, d_z);
    }
    for (; i < count; i += LANES) gelu_vectors(1, i, z, h, d_h, d_z);
}
