/* One layer of the transformer, forward and backward. `nn/transformer.py` states it in PyTorch.
 *
 *     n = layer_norm(v);   s = softmax(shares(n)), head by head
 *     sums = Σ w sᵀ n   and   sizes = Σ w s,   over the points of a sample
 *     y = v + outer(gelu(z)),   z = inner(n + s tokens),   with the tokens of `attention.h`
 *
 * Each direction passes over the points twice, in blocks that stay in cache, with the attention
 * in between. The width and the tokens of a head are multiples of LANES.
 */
#pragma once
#include "attention.h"

#define BLOCK 64 /* points */

/* Mirrors `_Call` in `tokens.py`. A name with d_ in front is the gradient of the one without. */
typedef struct {
    size threads, samples, blocks, width, tokens, heads;
    size weight_count, tape_length, scratch_length;
    real *weights, *tapes; /* the tapes, one for each sample, begin as zeros */
    const real *v, *w, *d_y;
    real *s, *z, *y, *d_v; /* a null s or z is not kept */
    real *d_weights, *d_tapes; /* for each thread, and for each sample. They begin as zeros. */
    real *partial;             /* zeros, for sums over the points: (threads, samples, tokens · (width + 1)) */
    real *scratch;
} Tokens;

/* What a thread works with: its memory for one block, and matrices that it has transposed. */
typedef struct {
    size T, C, thread;
    Weights weights, d;
    real *scale, *unit, *n, *h, *s, *e, *flipped[3], *spare;
} Desk;

static Desk desk_of(const Tokens *p) {
    size T = p->tokens, C = p->width, thread = omp_get_thread_num(), side = T > C ? T : C;
    real *at = p->scratch + thread * p->scratch_length;
    Desk k = {T, C, thread, weights_at(p->weights, T, C)};
    if (p->d_weights) k.d = weights_at(p->d_weights + thread * p->weight_count, T, C);
    k.scale = take(&at, BLOCK), k.unit = take(&at, BLOCK * C), k.n = take(&at, BLOCK * C);
    k.h = take(&at, BLOCK * C), k.s = take(&at, BLOCK * T), k.e = take(&at, BLOCK * T);
    for (int i = 0; i < 3; i++) k.flipped[i] = take(&at, side * side);
    k.spare = at; /* two more such squares */
    return k;
}

/* Mirrors `_plan` in `tokens.py`. */
static size desk_length(const Tokens *p) {
    size side = p->tokens > p->width ? p->tokens : p->width;
    return BLOCK * (1 + 3 * p->width + 2 * p->tokens) + 5 * side * side;
}

static Desk forward_desk_of(const Tokens *p) {
    Desk k = desk_of(p);
    pack(k.C, k.T, transposed(k.weights.shares.matrix, k.C), k.flipped[0], k.T);
    pack(k.C, k.C, transposed(k.weights.inner.matrix, k.C), k.flipped[1], k.C);
    pack(k.C, k.C, transposed(k.weights.outer.matrix, k.C), k.flipped[2], k.C);
    return k;
}

static Tape tape_of(const Tokens *p, real *tapes, size sample) {
    return tape_at(tapes + sample * p->tape_length, p->tokens, p->width);
}

static real *partial_of(const Tokens *p, size thread, size sample) {
    return p->partial + (thread * p->samples + sample) * p->tokens * (p->width + 1);
}

/* to += the first `count` partial sums of a sample, from all threads. */
FAST static void add_partials(const Tokens *p, size sample, size count, real *to) {
    for (size thread = 0; thread < p->threads; thread++)
        for (size at = 0; at < count; at += LANES) AT(to + at) += AT(partial_of(p, thread, sample) + at);
}

/* Turn a sample's partial sums into its tokens. */
static void attend_to(const Tokens *p, const Desk *k, size sample) {
    Tape t = tape_of(p, p->tapes, sample);
    add_partials(p, sample, k->T * (k->C + 1), t.sums);
    attend(k->T, k->C, p->heads, k->weights, t, k->spare);
}

/* ---- One block of points, from the `first` on --------------------------------------------- */

FAST static void normalise(const Tokens *p, const Desk *k, size first) {
    standardise(BLOCK, k->C, p->v + first * k->C, k->unit, k->scale);
    for (size j = 0; j < k->C; j += LANES) {
        vec gain = AT(k->weights.gain + j), shift = AT(k->weights.shift + j);
        for (size at = j; at < BLOCK * k->C; at += k->C) AT(k->n + at) = AT(k->unit + at) * gain + shift;
    }
}

FAST static void share_out(const Tokens *p, const Desk *k, real *s) {
    multiply(BLOCK, k->C, k->T, plain(k->n, k->C), k->flipped[0], k->weights.shares.bias, 0, s);
    softmax(BLOCK * p->heads, k->T / p->heads, 1, s);
}

FAST static void gather(const Tokens *p, const Desk *k, size first, size sample) {
    size T = k->T, C = k->C;
    real *s = p->s ? p->s + first * T : k->s, *sums = partial_of(p, k->thread, sample), *weighted = k->e;
    const real *w = p->w + first;
    normalise(p, k, first);
    share_out(p, k, s);
    for (size i = 0; i < BLOCK; i += LANES) ROWS(T) AT(weighted + at) = AT(s + at) * w[i + l];
    multiply(T, BLOCK, C, transposed(weighted, T), k->n, sums, C, sums);
    add_column_sums(BLOCK, T, weighted, sums + T * C);
}

FAST static void read_back(const Tokens *p, const Desk *k, size first, size sample) {
    size T = k->T, C = k->C;
    const real *v = p->v + first * C;
    real *s = p->s ? p->s + first * T : k->s, *z = p->z ? p->z + first * C : k->h, *y = p->y + first * C;
    normalise(p, k, first);
    if (!p->s) share_out(p, k, s);
    multiply(BLOCK, C, C, plain(k->n, C), k->flipped[1], k->weights.inner.bias, 0, z);
    multiply(BLOCK, T, C, plain(s, T), tape_of(p, p->tapes, sample).read, z, C, z);
    const real *ahead[] = {v + BLOCK * C, s + BLOCK * T, y, z + BLOCK * C};
    gelu(BLOCK * C, z, k->h, 0, 0, ahead);
    multiply(BLOCK, C, C, plain(k->h, C), k->flipped[2], k->weights.outer.bias, 0, k->n);
    for (size at = 0; at < BLOCK * C; at += LANES) AT(y + at) = AT(v + at) + AT(k->n + at);
}

/* This leaves d_z in the memory of d_v. */
FAST static void read_back_backward(const Tokens *p, const Desk *k, size first, size sample) {
    size T = k->T, C = k->C;
    const real *d_y = p->d_y + first * C, *s = p->s + first * T, *z = p->z + first * C;
    real *d_z = p->d_v + first * C, *d_read = partial_of(p, k->thread, sample);
    multiply(BLOCK, C, C, plain(d_y, C), k->weights.outer.matrix, 0, 0, k->n);
    const real *ahead[] = {d_z + BLOCK * C, s, d_y + BLOCK * C, z + BLOCK * C};
    gelu(BLOCK * C, z, k->h, k->n, d_z, ahead);
    linear_backward(BLOCK, C, k->weights.outer, k->d.outer, k->h, d_y, 0);
    multiply(T, BLOCK, C, transposed(s, T), d_z, d_read, C, d_read);
}

/* The first two flipped matrices are the sample's `read`, and the gradient of its sums. */
FAST static void gather_backward(const Tokens *p, const Desk *k, size first, size sample) {
    size T = k->T, C = k->C;
    const real *s = p->s + first * T, *w = p->w + first;
    real *d_z = p->d_v + first * C, *d_s = k->e, *weighted = k->s, *d_n = k->h;
    Tape g = tape_of(p, p->d_tapes, sample);
    Linear d_shares = k->d.shares;
    normalise(p, k, first);

    multiply(BLOCK, C, T, plain(k->n, C), k->flipped[1], g.sizes, 0, d_s);
    for (size i = 0; i < BLOCK; i += LANES)
        ROWS(T) AT(d_s + at) *= w[i + l], AT(weighted + at) = AT(s + at) * w[i + l];
    multiply(BLOCK, C, T, plain(d_z, C), k->flipped[0], d_s, T, d_s);
    softmax_backward(BLOCK * p->heads, T / p->heads, 1, s, d_s);
    multiply(T, BLOCK, C, transposed(d_s, T), k->n, d_shares.matrix, C, d_shares.matrix);
    add_column_sums(BLOCK, T, d_s, d_shares.bias);

    multiply(BLOCK, T, C, plain(weighted, T), g.sums, 0, 0, d_n);
    multiply(BLOCK, T, C, plain(d_s, T), k->weights.shares.matrix, d_n, C, d_n);
    linear_backward(BLOCK, C, k->weights.inner, k->d.inner, k->n, d_z, d_n);
    for (size j = 0; j < C; j += LANES) {
        vec d_gain = {0}, d_shift = {0}, gain = AT(k->weights.gain + j);
        for (size at = j; at < BLOCK * C; at += C)
            d_gain += AT(d_n + at) * AT(k->unit + at), d_shift += AT(d_n + at), AT(d_n + at) *= gain;
        AT(k->d.gain + j) += d_gain, AT(k->d.shift + j) += d_shift;
    }
    standardise_backward(BLOCK, C, k->unit, k->scale, d_n, p->d_y + first * C, p->d_v + first * C);
}

/* ---- All blocks. A static schedule makes the sums repeatable to the bit. ------------------ */

#define EACH_SAMPLE _Pragma("omp for schedule(static)") for (size sample = 0; sample < p->samples; sample++)
#define EACH_BLOCK _Pragma("omp for schedule(static)") for (size i = 0; i < p->samples * p->blocks; i++)

void EXPORTED(tokens_forward)(const Tokens *p) {
#pragma omp parallel num_threads(p->threads)
    {
        Desk k = forward_desk_of(p);
        EACH_BLOCK gather(p, &k, i * BLOCK, i / p->blocks);
        EACH_SAMPLE attend_to(p, &k, sample);
        EACH_BLOCK read_back(p, &k, i * BLOCK, i / p->blocks);
    }
}

void EXPORTED(tokens_backward)(const Tokens *p) {
#pragma omp parallel num_threads(p->threads)
    {
        Desk k = desk_of(p);
        size T = k.T, C = k.C, packed = -1;
        EACH_BLOCK read_back_backward(p, &k, i * BLOCK, i / p->blocks);
        EACH_SAMPLE {
            Tape g = tape_of(p, p->d_tapes, sample);
            add_partials(p, sample, T * C, g.read);
            attend_backward(T, C, p->heads, k.weights, k.d, tape_of(p, p->tapes, sample), g, k.spare);
        }
        EACH_BLOCK {
            size sample = i / p->blocks;
            if (packed != sample) {
                pack(C, T, transposed(tape_of(p, p->tapes, sample).read, C), k.flipped[0], T);
                pack(C, T, transposed(tape_of(p, p->d_tapes, sample).sums, C), k.flipped[1], T);
                packed = sample;
            }
            gather_backward(p, &k, i * BLOCK, sample);
        }
    }
}
