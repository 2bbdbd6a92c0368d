/* The product R(k) v(k) of each mode, forward and backward. `nn/spectral.py` states it in PyTorch.
 *
 * For one mode: u = spread · coefficients;  v = u R, part by part;  result = gather · v.
 */
#include "matrix.h"

/* Mirrors `ModesCall` in `modes.py`. */
typedef struct {
    size threads, batch, modes, parts, copies, channels, diagonal;
    const int64_t *places;        /* (modes, parts): which of a sample's coefficients each one is */
    const real *spread, *gather; /* (copies · parts, parts) and (parts, copies · parts) */
    const real *coefficients, *R, *d_result;
    real *result, *d_coefficients, *d_R;
    real *scratch; /* (threads, 3 · copies · parts · batch · channels + channels²) */
} Modes;

/* Copy one mode between the whole array and a (parts, batch, channels) block. */
FAST INLINE void move(const Modes *p, size mode, real *whole, real *block, int outward) {
    for (size q = 0; q < p->parts; q++)
        for (size b = 0; b < p->batch; b++, block += p->channels) {
            real *at = whole + (b * p->modes * p->parts + p->places[mode * p->parts + q]) * p->channels;
            for (size j = 0; j < p->channels; j += LANES)
                if (outward) AT(at + j) = AT(block + j);
                else AT(block + j) = AT(at + j);
        }
}

/* to (rows, C) = from · R, for a full or a diagonal R. */
FAST INLINE void times(const Modes *p, size rows, const real *from, const real *R, real *to) {
    size C = p->channels;
    if (!p->diagonal) multiply(rows, C, C, plain(from, C), R, 0, 0, to);
    else
        for (size j = 0; j < C; j += LANES)
            for (size i = 0; i < rows; i++) AT(to + i * C + j) = AT(from + i * C + j) * AT(R + j);
}

FAST INLINE void transpose(size n, const real *from, real *to) {
    bits low;
    for (int l = 0; l < LANES; l++) low[l] = l / 2 + l % 2 * LANES;
    const bits high = low + LANES / 2;
    for (size i = 0; i < n; i += LANES)
        for (size j = 0; j < n; j += LANES) {
            /* log₂ LANES perfect shuffles transpose a square tile. */
            vec v[LANES], w[LANES];
            _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++) v[l] = AT(from + (i + l) * n + j);
            _Pragma("GCC unroll 4") for (int pass = 1; pass < LANES; pass *= 2) {
                _Pragma("GCC unroll 8") for (int l = 0; l < LANES / 2; l++) {
                    w[2 * l] = __builtin_shuffle(v[l], v[l + LANES / 2], low);
                    w[2 * l + 1] = __builtin_shuffle(v[l], v[l + LANES / 2], high);
                }
                _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++) v[l] = w[l];
            }
            _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++) AT(to + (j + l) * n + i) = v[l];
        }
}

FAST static void one_mode(const Modes *p, size mode, size thread) {
    size P = p->parts, C = p->channels, wide = p->copies * P, run = p->batch * C;
    size rows = p->copies * p->batch, block = rows * C, entries = p->diagonal ? C : C * C;
    real *u = p->scratch + thread * (3 * wide * run + C * C), *v = u + wide * run;
    real *spare = v + wide * run, *flipped = spare + wide * run;
    const real *R = p->R + mode * P * entries;

    move(p, mode, (real *)p->coefficients, spare, 0);
    multiply(wide, P, run, plain(p->spread, P), spare, 0, 0, u);
    if (!p->d_result) {
        for (size q = 0; q < P; q++) {
            for (size i = 0; i < entries; i += LINE) FETCH(R + (q + 1) * entries + i);
            times(p, rows, u + q * block, R + q * entries, v + q * block);
        }
        multiply(P, wide, run, plain(p->gather, wide), v, 0, 0, spare);
        move(p, mode, p->result, spare, 1);
        return;
    }
    move(p, mode, (real *)p->d_result, spare, 0);
    multiply(wide, P, run, transposed(p->gather, wide), spare, 0, 0, v);
    for (size q = 0; q < P; q++) {
        real *u_q = u + q * block, *d_v = v + q * block, *d_R = p->d_R + (mode * P + q) * entries;
        for (size i = entries; i < 2 * entries; i += LINE) FETCH(R + q * entries + i), FETCH(d_R + i);
        if (p->diagonal) {
            for (size j = 0; j < C; j += LANES) {
                vec sum = {0};
                for (size i = 0; i < rows; i++) sum += AT(u_q + i * C + j) * AT(d_v + i * C + j);
                AT(d_R + j) = sum;
            }
        } else {
            multiply(C, rows, C, transposed(u_q, C), d_v, 0, 0, d_R);
            transpose(C, R + q * entries, flipped);
        }
        times(p, rows, d_v, p->diagonal ? R + q * entries : flipped, u_q);
    }
    multiply(P, wide, run, transposed(p->spread, P), u, 0, 0, spare);
    move(p, mode, p->d_coefficients, spare, 1);
}

/* Forward, or backward where there is a d_result. */
void EXPORTED(multiply_modes)(const Modes *p) {
#pragma omp parallel for schedule(static) num_threads(p->threads)
    for (size mode = 0; mode < p->modes; mode++) one_mode(p, mode, omp_get_thread_num());
}
