/* One FNO layer, forward and backward, a grid row at a time so that the row stays in cache.
 *
 *     z = x W + b + synthesis · spectrum + stencil(x)
 *     y = x + gelu(z) V + c
 *     coefficients = analysis · y            (the next layer's transform along the row)
 *
 * A null pointer leaves its term out. `nn/layer.py` states the same in PyTorch, and the tests hold the
 * two equal. Arrays are row-major float32, and channel counts are multiples of LANES.
 */
#include "matrix.h"

/* Mirrors `LayerCall` in `layer.py`. A name with d_ in front is the gradient of the one without. */
typedef struct {
    size threads, rows, nodes, inputs, hidden, outputs, functions;
    size activated, residual, periodic, sample_rows, tap_rows;
    const int32_t *neighbours; /* (sample_rows, tap_rows): a row of the same sample, or -1 */
    const float *synthesis, *analysis;
    const float *x, *spectrum, *W, *b, *V, *c, *taps; /* backward takes W and V transposed */
    float *z, *y, *coefficients;
    const float *d_y, *d_coefficients;
    float *d_x, *d_spectrum, *d_z;
    float *d_W, *d_b, *d_V, *d_c, *d_taps; /* one partial sum for each thread */
    float *scratch;                        /* (threads, nodes · (2 hidden + outputs)) */
} Layer;

/* ---- GELU --------------------------------------------------------------------------------- */

/* Each step below waits for the one before, so several vectors go through them side by side. */
#define WAYS 4
#define EACH _Pragma("GCC unroll 4") for (int w = 0; w < ways; w++)

/* The normal distribution Φ(z) to 1e-7 (Abramowitz and Stegun 26.2.17), and its density. */
FAST INLINE void normal(int ways, const vec *z, vec *share, vec *density) {
    static const float EXP2[] = {0.00133336f, 0.00961813f, 0.05550411f, 0.24022651f, 0.69314718f, 1.f};
    static const float TAIL[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.31938153f};
    const float shift = 12582912.f; /* 1.5 · 2²³: adding it rounds to a whole number */
    vec t[WAYS], f[WAYS], whole[WAYS], sum[WAYS];
    EACH {
        /* |z| is capped at 9, which keeps subnormal numbers, and their slowness, out of the sums. */
        bits magnitude = (bits)z[w] & INT32_MAX, cap = (bits)((vec){0} + 9.f), over = magnitude > cap;
        vec capped = (vec)((magnitude & ~over) | (cap & over));
        t[w] = 1.f / (1.f + 0.2316419f * capped);
        f[w] = capped * capped * -0.72134752f; /* exp(−z²/2) = 2^f */
    }
    EACH whole[w] = f[w] + shift, f[w] -= whole[w] - shift, sum[w] = (vec){0} + 0.00015404f;
    _Pragma("GCC unroll 6") for (int i = 0; i < 6; i++) EACH sum[w] = sum[w] * f[w] + EXP2[i];
    EACH density[w] = (vec)((bits)sum[w] + ((bits)whole[w] << 23)) * 0.39894228f;
    EACH sum[w] = (vec){0} + 1.330274429f;
    _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) EACH sum[w] = sum[w] * t[w] + TAIL[i];
    EACH share[w] = 0.5f + (vec)((bits)(0.5f - density[w] * t[w] * sum[w]) ^ ((bits)z[w] & INT32_MIN));
}

/* h = z Φ(z), and d_z = d_h (Φ(z) + z Φ′(z)) where there is a d_h. */
FAST INLINE void gelu_vectors(int ways, size i, const float *z, float *h, const float *d_h, float *d_z) {
    const vec *value = (const vec *)(z + i);
    vec share[WAYS], density[WAYS];
    normal(ways, value, share, density);
    if (d_h) EACH AT(d_z + i + w * LANES) = AT(d_h + i + w * LANES) * (share[w] + value[w] * density[w]);
    EACH AT(h + i + w * LANES) = value[w] * share[w];
}

/* GELU leaves the memory bus idle, so meanwhile it fetches the four arrays `ahead` into cache. */
FAST static void gelu(size count, const float *z, float *h, const float *d_h, float *d_z,
                      const float *const *ahead) {
    size i = 0;
    for (; i + WAYS * LANES <= count; i += WAYS * LANES) {
        for (int a = 0; a < 4; a++)
            for (int line = 0; line < WAYS * LANES; line += LINE) FETCH(ahead[a] + i + line);
        gelu_vectors(WAYS, i, z, h, d_h, d_z);
    }
    for (; i < count; i += LANES) gelu_vectors(1, i, z, h, d_h, d_z);
}

/* ---- The stencil -------------------------------------------------------------------------- */

/* to += Σ taps ⊙ (`field` around row r). Going backward the taps are mirrored, and the products of
 * the same neighbours with x are the taps' gradient. */
FAST INLINE void stencil(const Layer *p, size r, const float *field, float *to, int backward,
                         float *d_taps) {
    size n = p->nodes, width = p->hidden, local = r % p->sample_rows, last = 3 * p->tap_rows - 1;
    const float *x = p->x + r * n * width;
    for (size t = 0; t < p->tap_rows; t++) {
        int32_t neighbour = p->neighbours[local * p->tap_rows + t];
        if (neighbour < 0) continue;
        const float *row = field + (r - local + neighbour) * n * width;
        size first = (backward ? last - 3 * t : 3 * t) * width, step = backward ? -width : width;
        for (size j = 0; j < width; j += LANES) {
            const float *w = p->taps + first + j;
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
                float *g = d_taps + first + j;
                AT(g) += g0, AT(g + step) += g1, AT(g + 2 * step) += g2;
            }
        }
    }
}

/* ---- One row ------------------------------------------------------------------------------ */

FAST static void forward_row(const Layer *p, size r, float *scratch) {
    size n = p->nodes, I = p->inputs, H = p->hidden, O = p->outputs, K = p->functions;
    const float *x = p->x + r * n * I;
    float *y = p->y + r * n * O;
    float *h = p->V ? scratch : y, *z = p->z ? p->z + r * n * H : h;

    multiply(n, I, H, plain(x, I), p->W, p->b, 0, z);
    if (p->spectrum) multiply(n, K, H, plain(p->synthesis, K), p->spectrum + r * K * H, z, H, z);
    if (p->taps) stencil(p, r, p->x, z, 0, 0);
    const float *ahead[] = {x + n * I, z + n * H, y, p->spectrum ? p->spectrum + (r + 1) * K * H : z};
    if (p->activated) gelu(n * H, z, h, 0, 0, ahead);
    if (p->V) multiply(n, H, O, plain(h, H), p->V, p->c, 0, y);
    if (p->residual)
        for (size i = 0; i < n * O; i += LANES) AT(y + i) += AT(x + i);
    if (p->analysis) multiply(K, n, O, plain(p->analysis, n), y, 0, 0, p->coefficients + r * K * O);
}

FAST static void backward_row(const Layer *p, size r, size thread, float *scratch) {
    size n = p->nodes, I = p->inputs, H = p->hidden, O = p->outputs, K = p->functions;
    const float *x = p->x + r * n * I, *d_y = p->d_y + r * n * O;
    float *h = scratch, *own_d_z = p->d_z ? p->d_z + r * n * H : scratch + n * H;

    if (p->analysis) {
        float *total = scratch + 2 * n * H;
        multiply(n, K, O, transposed(p->analysis, n), p->d_coefficients + r * K * O, d_y, O, total);
        d_y = total;
    }
    const float *d_z = d_y;
    if (p->V) multiply(n, O, H, plain(d_y, O), p->V, 0, 0, own_d_z), d_z = own_d_z;
    if (p->activated) {
        const float *z = p->z + r * n * H;
        const float *ahead[] = {x, z + n * H, p->d_y + (r + 1) * n * O, p->d_x ? p->d_x + r * n * I : z};
        gelu(n * H, z, h, d_z, own_d_z, ahead), d_z = own_d_z;
    }
    if (p->V) {
        float *d_V = p->d_V + thread * H * O;
        multiply(H, n, O, transposed(h, H), d_y, d_V, O, d_V);
        add_column_sums(n, O, d_y, p->d_c + thread * O);
    }
    float *d_W = p->d_W + thread * I * H;
    multiply(I, n, H, transposed(x, I), d_z, d_W, H, d_W);
    add_column_sums(n, H, d_z, p->d_b + thread * H);
    if (p->d_spectrum)
        multiply(K, n, H, transposed(p->synthesis, K), d_z, 0, 0, p->d_spectrum + r * K * H);
    if (p->d_x) multiply(n, H, I, plain(d_z, H), p->W, p->residual ? d_y : 0, I, p->d_x + r * n * I);
}

FAST static void backward_stencil(const Layer *p, size r, size thread) {
    float *d_taps = p->d_taps + thread * 3 * p->tap_rows * p->hidden;
    stencil(p, r, p->d_z, p->d_x + r * p->nodes * p->hidden, 1, d_taps);
}

/* ---- All rows. A static schedule makes the sums repeatable to the bit. -------------------- */

static float *scratch_of(const Layer *p, size thread) {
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
