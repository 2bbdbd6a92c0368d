/* Vectors of LANES numbers, and products of small row-major matrices that fit the cache.
 *
 * The file that includes this one defines LANES, WIDE as 1 for AVX-512, and DOUBLES if a `real` is a double.
 */
#pragma once
#include <omp.h>
#include <stdint.h>
#include <string.h>

#ifdef DOUBLES
typedef double real;
typedef int64_t integer;
#else
typedef float real;
typedef int32_t integer;
#endif
typedef real vec __attribute__((vector_size(sizeof(real) * LANES), aligned(4), may_alias));
typedef integer bits __attribute__((vector_size(sizeof(real) * LANES), aligned(4), may_alias));
typedef int64_t size;

#define INLINE static inline __attribute__((always_inline))
#define LINE (int)(64 / sizeof(real)) /* numbers in a cache line */
#define FETCH(pointer) __builtin_prefetch(pointer, 0, 2) /* a hint: any address is harmless */
#define AT(pointer) (*(vec *)(pointer))
#if !defined(__x86_64__)
#define FAST
int EXPORTED(supported)(void) { return !WIDE; }
#elif WIDE
#define FAST __attribute__((target("avx512f,avx512dq,fma")))
int EXPORTED(supported)(void) { return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"); }
#else
#define FAST __attribute__((target("avx2,fma")))
int EXPORTED(supported)(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

typedef struct { const real *values; size row_step, column_step; } Matrix;

INLINE Matrix plain(const real *values, size columns) { return (Matrix){values, columns, 1}; }
INLINE Matrix transposed(const real *values, size columns) { return (Matrix){values, 1, columns}; }

#define SUMS (WIDE ? 24 : 12) /* registers that hold sums, of 32 or 16 */
#define WIDEST (WIDE ? 4 : 3) /* vectors across a tile */

/* A tile of `height` rows by `span` vectors, small enough to be summed in registers. */
FAST INLINE void tile(int height, int span, size k, size n, Matrix A, const real *B,
                      const real *start, size start_step, real *C) {
    vec sum[8][4];
    _Pragma("GCC unroll 8") for (int i = 0; i < height; i++)
        _Pragma("GCC unroll 4") for (int j = 0; j < span; j++)
            sum[i][j] = start ? AT(start + i * start_step + j * LANES) : (vec){0};
    const real *a = A.values;
    _Pragma("GCC unroll 2") for (size l = 0; l < k; l++, a += A.column_step, B += n)
        _Pragma("GCC unroll 8") for (int i = 0; i < height; i++)
            _Pragma("GCC unroll 4") for (int j = 0; j < span; j++)
                sum[i][j] += a[i * A.row_step] * AT(B + j * LANES);
    _Pragma("GCC unroll 8") for (int i = 0; i < height; i++)
        _Pragma("GCC unroll 4") for (int j = 0; j < span; j++)
            AT(C + i * n + j * LANES) = sum[i][j];
}

FAST INLINE void strip(int height, int span, size m, size k, size n, Matrix A, const real *B,
                       const real *start, size start_step, real *C) {
#define TILES(h)                                                        \
    for (; m >= (h); m -= (h), A.values += (h) * A.row_step, C += (h) * n) { \
        tile(h, span, k, n, A, B, start, start_step, C);                \
        if (start) start += (h) * start_step;                           \
    }
    TILES(height) TILES(4) TILES(2) TILES(1)
}

/* C (m, n) = start + A (m, k) · B (k, n). `start` may be null, one row (step 0), or C itself. */
FAST static void multiply(size m, size k, size n, Matrix A, const real *B, const real *start,
                          size start_step, real *C) {
    for (size j = 0, span; j < n; j += span * LANES) {
        size left = (n - j) / LANES;
        span = left == WIDEST + 1 ? WIDEST - 1 : left < WIDEST ? left : WIDEST;
        const real *from = start ? start + j : 0;
#define STRIP(s) strip(SUMS / s < 8 ? SUMS / s : 8, s, m, k, n, A, B + j, from, start_step, C + j)
        if (WIDEST == 4 && span == 4) STRIP(4);
        else if (span == 3) STRIP(3);
        else if (span == 2) STRIP(2);
        else STRIP(1);
    }
}

FAST INLINE void add_column_sums(size m, size n, const real *values, real *sums) {
    for (size j = 0; j < n; j += LANES) {
        vec even = {0}, odd = {0};
        size i = 0;
        for (; i + 1 < m; i += 2) even += AT(values + i * n + j), odd += AT(values + (i + 1) * n + j);
        if (i < m) even += AT(values + i * n + j);
        AT(sums + j) += even + odd;
    }
}
