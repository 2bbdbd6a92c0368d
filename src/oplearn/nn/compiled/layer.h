/* One FNO layer, forward and backward, a grid row at a time so that the row stays in cache.
 *
 *     z = x W + b + synthesis · spectrum + stencil(x)
 *     y = x + gelu(z) V + c
 *     coefficients = analysis · y            (the next layer's transform along the row)
 *
 * A null pointer leaves its term out. `nn/layer.py` states the same in PyTorch, and the tests hold the
 * two equal. Arrays are row-major, and channel counts are multiples of LANES.
 */
#include "functions.h"

/* Mirrors `LayerCall` in `layer.py`. A name with d_ in front is the gradient of the one without. */
typedef struct {
    size threads, rows, nodes, inputs, hidden, outputs, functions;
    size activated, residual, periodic, sample_rows, tap_rows;
    const int32_t *neighbours; /* (sample_rows, tap_rows): a row of the same sample, or -1 */
    const int32_t *far_rows, *far_nodes; /* see `far_stencil` */
    const real *row_factors, *node_factors;
    const real *synthesis, *analysis;
    const real *x, *spectrum, *W, *b, *V, *c, *taps; /* backward takes W and V transposed */
    real *z, *y, *coefficients;
    const real *d_y, *d_coefficients;
    real *d_x, *d_spectrum, *d_z;
    real *d_W, *d_b, *d_V, *d_c, *d_taps; /* one partial sum for each thread */
    real *scratch;                        /* (threads, nodes · (2 hidden + outputs)) */
} Layer;

/* ---- The stencil -------------------------------------------------------------------------- */

/* to += Σ taps ⊙ (`field` around row r). Going backward the taps are mirrored, and the products of
 * the same neighbours with x are the taps' gradient. */
FAST INLINE void stencil(const Layer *p, size r, const real *field, real *to, int backward,
                         real *d_taps) {
    size n = p->nodes, width = p->hidden, local = r % p->sample_rows, last = 3 * p->tap_rows - 1;
    const real *x = p->x + r * n * width;
    for (size t = 0; t < p->tap_rows; t++) {
        int32_t neighbour = p->neighbours[local * p->tap_rows + t];
        if (neighbour < 0) continue;
        const real *row = field + (r - local + neighbour) * n * width;
        size first = (backward ? last - 3 * t : 3 * t) * width, step = backward ? -width : width;
        for (size j = 0; j < width; j += LANES) {
            const real *w = p->taps + first + j;
            vec w0 = AT(w), w1 = AT(w + step), w2 = AT(w + 2 * step), g0 = {0}, g1 = {0}, g2 = {0};
            vec before = p->periodic ? AT(row + (n - 1) * width + j) : (vec){0}, here = AT(row + j);
            vec beyond = p->periodic ? here : (vec){0};
            _Pragma("GCC unroll 3") for (size i = 0, at = j; i < n; i++, at += width) {
                vec after = i + 1 < n ? AT(row + at + width) : beyond;
                AT(to + at) = AT(to + at) + w0 * before + w1 * here + w2 * after;
                if (backward) g0 += AT(x + at) * before, g1 += AT(x + at) * here, g2 += AT(x + at) * after;
                before = here, here = after;
            }
            if (backward) {
                real *g = d_taps + first + j;
                AT(g) += g0, AT(g + step) += g1, AT(g + 2 * step) += g2;
            }
        }
    }
}

/* The stencil on a finer grid, forward only. Each tap is a weighted sum of rows, whose tables are
 * (sample_rows, tap_rows, tap_rows), and of nodes along the row, whose tables are (nodes, 3, 3). */
FAST static void far_stencil(const Layer *p, size r, real *to, real *row) {
    size n = p->nodes, width = p->hidden, local = r % p->sample_rows, T = p->tap_rows;
    for (size t = 0; t < T; t++) {
        memset(row, 0, n * width * sizeof(real));
        for (size k = (local * T + t) * T, end = k + T; k < end; k++) {
            const real *from = p->x + (r - local + p->far_rows[k]) * n * width, factor = p->row_factors[k];
            if (factor)
                for (size at = 0; at < n * width; at += LANES) AT(row + at) += factor * AT(from + at);
        }
        for (size j = 0; j < width; j += LANES) {
            const real *w = p->taps + 3 * t * width + j, *f = p->node_factors;
            const int32_t *at = p->far_nodes;
            vec w0 = AT(w), w1 = AT(w + width), w2 = AT(w + 2 * width);
#define TERM(k) f[k] * AT(row + at[k] * width + j)
            for (size i = 0; i < n; i++, f += 9, at += 9)
                AT(to + i * width + j) += w0 * (TERM(0) + TERM(1) + TERM(2)) + w1 * TERM(4) +
                                          w2 * (TERM(6) + TERM(7) + TERM(8));
        }
    }
}

/* ---- One row ------------------------------------------------------------------------------ */

FAST static void forward_row(const Layer *p, size r, real *scratch) {
    size n = p->nodes, I = p->inputs, H = p->hidden, O = p->outputs, K = p->functions;
    const real *x = p->x + r * n * I;
    real *y = p->y + r * n * O;
    real *h = p->V ? scratch : y, *z = p->z ? p->z + r * n * H : h;

    multiply(n, I, H, plain(x, I), p->W, p->b, 0, z);
    if (p->spectrum) multiply(n, K, H, plain(p->synthesis, K), p->spectrum + r * K * H, z, H, z);
    if (p->far_rows) far_stencil(p, r, z, scratch + n * H);
    else if (p->taps) stencil(p, r, p->x, z, 0, 0);
    const real *ahead[] = {x + n * I, z + n * H, y, p->spectrum ? p->spectrum + (r + 1) * K * H : z};
    if (p->activated) gelu(n * H, z, h, 0, 0, ahead);
    if (p->V) multiply(n, H, O, plain(h, H), p->V, p->c, 0, y);
    if (p->residual)
        for (size i = 0; i < n * O; i += LANES) AT(y + i) += AT(x + i);
    if (p->analysis) multiply(K, n, O, plain(p->analysis, n), y, 0, 0, p->coefficients + r * K * O);
}

FAST static void backward_row(const Layer *p, size r, size thread, real *scratch) {
    size n = p->nodes, I = p->inputs, H = p->hidden, O = p->outputs, K = p->functions;
    const real *x = p->x + r * n * I, *d_y = p->d_y + r * n * O;
    real *h = scratch, *own_d_z = p->d_z ? p->d_z + r * n * H : scratch + n * H;

    if (p->analysis) {
        real *total = scratch + 2 * n * H;
        multiply(n, K, O, transposed(p->analysis, n), p->d_coefficients + r * K * O, d_y, O, total);
        d_y = total;
    }
    const real *d_z = d_y;
    if (p->V) multiply(n, O, H, plain(d_y, O), p->V, 0, 0, own_d_z), d_z = own_d_z;
    if (p->activated) {
        const real *z = p->z + r * n * H;
        const real *ahead[] = {x, z + n * H, p->d_y + (r + 1) * n * O, p->d_x ? p->d_x + r * n * I : z};
        gelu(n * H, z, h, d_z, own_d_z, ahead), d_z = own_d_z;
    }
    if (p->V) {
        real *d_V = p->d_V + thread * H * O;
        multiply(H, n, O, transposed(h, H), d_y, d_V, O, d_V);
        add_column_sums(n, O, d_y, p->d_c + thread * O);
    }
    real *d_W = p->d_W + thread * I * H;
    multiply(I, n, H, transposed(x, I), d_z, d_W, H, d_W);
    add_column_sums(n, H, d_z, p->d_b + thread * H);
    if (p->d_spectrum)
        multiply(K, n, H, transposed(p->synthesis, K), d_z, 0, 0, p->d_spectrum + r * K * H);
    if (p->d_x) multiply(n, H, I, plain(d_z, H), p->W, p->residual ? d_y : 0, I, p->d_x + r * n * I);
}

FAST static void backward_stencil(const Layer *p, size r, size thread) {
    real *d_taps = p->d_taps + thread * 3 * p->tap_rows * p->hidden;
    stencil(p, r, p->d_z, p->d_x + r * p->nodes * p->hidden, 1, d_taps);
}

/* ---- All rows. A static schedule makes the sums repeatable to the bit. -------------------- */

static real *scratch_of(const Layer *p, size thread) {
    return p->scratch + thread * p->nodes * (2 * p->hidden + p->outputs);
}

void EXPORTED(layer_forward)(const Layer *p) {
#pragma omp parallel for schedule(static) num_threads(p->threads)
    for (size r = 0; r < p->rows; r++) forward_row(p, r, scratch_of(p, omp_get_thread_num()));
}

void EXPORTED(layer_backward)(const Layer *p) {
#pragma omp parallel num_threads(p->threads)
    {
        size thread = omp_get_thread_num();
#pragma omp for schedule(static)
        for (size r = 0; r < p->rows; r++) backward_row(p, r, thread, scratch_of(p, thread));
        if (p->taps) {
#pragma omp for schedule(static)
            for (size r = 0; r < p->rows; r++) backward_stencil(p, r, thread);
        }
    }
}
