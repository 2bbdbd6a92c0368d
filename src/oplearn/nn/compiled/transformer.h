/* A whole transformer in one call, for a prediction. It keeps nothing for a gradient.
 *
 * A block of points that one layer has finished is still in cache, so the next layer gathers it
 * at once. The lifting and the projection are part of the first and of the last pass.
 */
#include "tokens.h"

/* Mirrors `_Prediction` in `tokens.py`. `layer` describes the first layer, and the others follow it
 * in the weights, the tapes and the partial sums. Its v is the state, and its y the same memory. */
typedef struct {
    Tokens layer;
    size depth, points, inputs, outputs;
    real *lifting, *projection; /* their weights */
    const real *a;              /* (samples, points, inputs) */
    real *result;               /* (samples, points, outputs) */
} Prediction;

/* x → gelu(x W + b) V + c, whose result is padded to `length`, a whole number of vectors. */
typedef struct { size inputs, width, length; real *W, *b, *V, *c; } Perceptron;

/* Transpose a perceptron's weights into a thread's own `room`. */
static Perceptron perceptron_at(real *weights, size inputs, size width, size outputs, real **room) {
    Perceptron m = {inputs, width, (outputs + LANES - 1) / LANES * LANES};
    m.W = take(room, inputs * width), m.V = take(room, width * m.length), m.c = take(room, m.length);
    pack(inputs, width, transposed(take(&weights, width * inputs), inputs), m.W, width);
    m.b = take(&weights, width);
    pack(width, outputs, transposed(take(&weights, outputs * width), width), m.V, m.length);
    pack(1, outputs, plain(weights, outputs), m.c, m.length);
    return m;
}

FAST static void apply(Perceptron m, size rows, const real *x, real *hidden, real *y) {
    const real *next = x + BLOCK * m.inputs, *ahead[] = {next, next, y, y};
    multiply(rows, m.inputs, m.width, plain(x, m.inputs), m.W, m.b, 0, hidden);
    gelu(rows * m.width, hidden, hidden, 0, 0, ahead);
    multiply(rows, m.width, m.length, plain(hidden, m.width), m.V, m.c, 0, y);
}

/* Two layers are at work at once, so they take turns with two desks. */
static Tokens layer_of(const Prediction *p, size number) {
    Tokens t = p->layer;
    t.weights += number * t.weight_count;
    t.tapes += number * t.samples * t.tape_length;
    t.partial += number * t.threads * t.samples * t.tokens * (t.width + 1);
    t.scratch += number % 2 * desk_length(&t);
    return t;
}

/* Return how many points of the i-th block are no padding, and the `place` of the first in `a`. */
static size points_of(const Prediction *p, size i, size *place) {
    size before = i % p->layer.blocks * BLOCK;
    *place = i / p->layer.blocks * p->points + before;
    return p->points - before < BLOCK ? p->points - before : BLOCK;
}

void EXPORTED(transformer_predict)(const Prediction *whole) {
#pragma omp parallel num_threads(whole->layer.threads)
    {
        Tokens layer = layer_of(whole, 0), *p = &layer;
        Desk k = forward_desk_of(p);
        size C = k.C, place;
        real *room = p->scratch + k.thread * p->scratch_length + 2 * desk_length(p);
        Perceptron lifting = perceptron_at(whole->lifting, whole->inputs, C, C, &room);
        Perceptron projection = perceptron_at(whole->projection, C, C, whole->outputs, &room);

        EACH_BLOCK {
            size rows = points_of(whole, i, &place);
            real *v = p->y + i * BLOCK * C;
            apply(lifting, rows, whole->a + place * whole->inputs, k.h, v);
            memset(v + rows * C, 0, (BLOCK - rows) * C * sizeof(real));
            gather(p, &k, i * BLOCK, i / p->blocks);
        }
        for (size number = 1; number < whole->depth; number++) {
            Tokens next = layer_of(whole, number);
            Desk next_desk = forward_desk_of(&next);
            EACH_SAMPLE attend_to(p, &k, sample);
            EACH_BLOCK {
                read_back(p, &k, i * BLOCK, i / p->blocks);
                gather(&next, &next_desk, i * BLOCK, i / p->blocks);
            }
            layer = next, k = next_desk;
        }
        EACH_SAMPLE attend_to(p, &k, sample);
        EACH_BLOCK {
            size rows = points_of(whole, i, &place), count = whole->outputs;
            read_back(p, &k, i * BLOCK, i / p->blocks);
            apply(projection, rows, p->y + i * BLOCK * C, k.h, room);
            for (size row = 0; row < rows; row++)
                memcpy(whole->result + (place + row) * count, room + row * projection.length, count * sizeof(real));
        }
    }
}
