/* The small steps between the layers, so that a forward pass needs no call of PyTorch. */
#include "matrix.h"

/* Mirrors `_Along` in `forward.py`. */
typedef struct {
    size threads, blocks, rows, inner, columns;
    const real *matrix, *values; /* (rows, inner) and (blocks, inner, columns) */
    real *result;                /* (blocks, rows, columns) */
} Along;

/* result = matrix · values, block by block. A few blocks are shared out by their rows. */
void EXPORTED(along)(const Along *p) {
    size parts = p->blocks % p->threads ? p->threads : 1;
#pragma omp parallel for schedule(static) num_threads(p->threads)
    for (size item = 0; item < p->blocks * parts; item++) {
        size block = item / parts, part = item % parts;
        size first = p->rows * part / parts, end = p->rows * (part + 1) / parts;
        multiply(end - first, p->inner, p->columns, plain(p->matrix + first * p->inner, p->inner),
                 p->values + block * p->inner * p->columns, 0, 0,
                 p->result + (block * p->rows + first) * p->columns);
    }
}

/* Mirrors `_Transposition` in `forward.py`. */
typedef struct {
    size rows, columns, width;
    const real *matrix; /* (rows, columns) */
    real *result;       /* (columns, width), of which the first `rows` columns are written */
} Transposition;

void EXPORTED(transpose_weights)(const Transposition *p) {
    for (size j = 0; j < p->columns; j++)
        for (size i = 0; i < p->rows; i++) p->result[j * p->width + i] = p->matrix[i * p->columns + j];
}
