/* The work on one sample's T tokens of C channels, in a layer of the transformer. See `tokens.h`. */
#pragma once
#include "rows.h"

#define EMPTY (real)1e-4 /* as `_EMPTY` in `nn/transformer.py` */

typedef struct { real *matrix, *bias; } Linear; /* the matrix is (out, in) */

/* A layer's weights, or their gradients, in the order of its `parameters()`. */
typedef struct { real *gain, *shift; Linear shares; real *identity; Linear query, key, value, out, inner, outer; } Weights;

/* What the forward pass keeps of a sample. `read` is what the points read back, times `inner`. */
typedef struct { real *sums, *sizes, *means, *q, *k, *u, *mixed, *tokens, *read, *attention; } Tape;

/* Hand out the next `count` numbers of a stretch of memory. */
INLINE real *take(real **memory, size count) { return (*memory += count) - count; }

static Weights weights_at(real *at, size T, size C) {
    Weights w;
    w.gain = take(&at, C), w.shift = take(&at, C);
    w.shares.matrix = take(&at, T * C), w.shares.bias = take(&at, T), w.identity = take(&at, T * C);
    Linear *square[] = {&w.query, &w.key, &w.value, &w.out, &w.inner, &w.outer};
    for (int i = 0; i < 6; i++) square[i]->matrix = take(&at, C * C), square[i]->bias = take(&at, C);
    return w;
}

static Tape tape_at(real *at, size T, size C) {
    Tape t;
    t.sums = take(&at, T * C), t.sizes = take(&at, T);
    real **each[] = {&t.means, &t.q, &t.k, &t.u, &t.mixed, &t.tokens, &t.read};
    for (int i = 0; i < 7; i++) *each[i] = take(&at, T * C);
    t.attention = at;
    return t;
}

/* Copy a (rows, columns) matrix into rows of the given length. */
FAST static void pack(size rows, size columns, Matrix from, real *to, size length) {
    memset(to, 0, rows * length * sizeof(real));
    for (size i = 0; i < rows; i++)
        for (size j = 0; j < columns; j++) to[i * length + j] = from.values[i * from.row_step + j * from.column_step];
}

/* to += A (m, k) · B (k, n), for any n and any steps. A row of `to` begins every `step` numbers. */
FAST static void add_product(size m, size k, size n, Matrix A, Matrix B, real *to, size step, real *spare) {
    size length = (n + LANES - 1) / LANES * LANES;
    real *result = spare + k * length;
    pack(k, n, B, spare, length);
    multiply(m, k, length, A, spare, 0, 0, result);
    for (size i = 0; i < m; i++)
        for (size j = 0; j < n; j++) to[i * step + j] += result[i * length + j];
}

FAST static void linear(size T, size C, Linear w, const real *x, real *y, real *spare) {
    pack(C, C, transposed(w.matrix, C), spare, C);
    multiply(T, C, C, plain(x, C), spare, w.bias, 0, y);
}

/* Add to the gradients of the weights, and to d_x. */
FAST static void linear_backward(size T, size C, Linear w, Linear d, const real *x, const real *d_y, real *d_x) {
    multiply(C, T, C, transposed(d_y, C), x, d.matrix, C, d.matrix);
    if (d.bias) add_column_sums(T, C, d_y, d.bias);
    if (d_x) multiply(T, C, C, plain(d_y, C), w.matrix, d_x, C, d_x);
}

/* From the tape's sums and sizes to the rest of it, which is zero so far. */
FAST static void attend(size T, size C, size heads, Weights w, Tape t, real *spare) {
    size D = C / heads;
    for (size i = 0; i < T; i++)
        for (size at = i * C; at < (i + 1) * C; at += LANES)
            AT(t.mixed + at) = AT(t.means + at) = AT(t.sums + at) / (t.sizes[i] + EMPTY) + AT(w.identity + at);
    linear(T, C, w.query, t.means, t.q, spare);
    linear(T, C, w.key, t.means, t.k, spare);
    linear(T, C, w.value, t.means, t.u, spare);
    for (size h = 0, j = 0; h < heads; h++, j += D) {
        real *P = t.attention + h * T * T;
        add_product(T, D, T, plain(t.q + j, C), transposed(t.k + j, C), P, T, spare);
        softmax(T, T, 1 / ROOT(D), P);
        add_product(T, T, D, plain(P, T), plain(t.u + j, C), t.mixed + j, C, spare);
    }
    linear(T, C, w.out, t.mixed, t.tokens, spare);
    linear(T, C, (Linear){w.inner.matrix, 0}, t.tokens, t.read, spare);
}

/* From g.read to the gradients of the rest of the tape, which are zero so far, and of the weights. */
FAST static void attend_backward(size T, size C, size heads, Weights w, Weights d, Tape t, Tape g, real *spare) {
    size D = C / heads;
    linear_backward(T, C, w.inner, (Linear){d.inner.matrix, 0}, t.tokens, g.read, g.tokens);
    linear_backward(T, C, w.out, d.out, t.mixed, g.tokens, g.mixed);
    for (size h = 0, j = 0; h < heads; h++, j += D) {
        real *P = t.attention + h * T * T, *d_P = g.attention + h * T * T;
        add_product(T, D, T, plain(g.mixed + j, C), transposed(t.u + j, C), d_P, T, spare);
        add_product(T, T, D, transposed(P, T), plain(g.mixed + j, C), g.u + j, C, spare);
        softmax_backward(T, T, 1 / ROOT(D), P, d_P);
        add_product(T, T, D, plain(d_P, T), plain(t.k + j, C), g.q + j, C, spare);
        add_product(T, T, D, transposed(d_P, T), plain(t.q + j, C), g.k + j, C, spare);
    }
    memcpy(g.means, g.mixed, T * C * sizeof(real));
    linear_backward(T, C, w.query, d.query, t.means, g.q, g.means);
    linear_backward(T, C, w.key, d.key, t.means, g.k, g.means);
    linear_backward(T, C, w.value, d.value, t.means, g.u, g.means);
    for (size i = 0; i < T; i++)
        for (size at = i * C; at < (i + 1) * C; at += LANES) {
            AT(d.identity + at) += AT(g.means + at);
            AT(g.sums + at) = AT(g.means + at) / (t.sizes[i] + EMPTY);
        }
    for (size i = 0; i < T; i += LANES)
        AT(g.sizes + i) = -row_sums(C, g.sums + i * C, t.sums + i * C) / (AT(t.sizes + i) + EMPTY);
}
