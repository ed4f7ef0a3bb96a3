/* Reads a tensor as a matrix, whose columns are its channels and whose rows are all the rest: the
 * samples of a batch, the tokens of a text, or the pixels of an image. */
#ifndef QRT_GRAPH_QUANTIZE_MATRIX_H
#define QRT_GRAPH_QUANTIZE_MATRIX_H

#include <qrt/stream.h>
#include <qrt/tensor.h>

typedef struct qrt_matrix {
    qrt_tensor *tensor; /* On the host, and of any strides. */
    int axis;           /* The axis of the columns. Negative if there is one column. */
    size_t rows, columns;
} qrt_matrix;

/* The usual axis of channels: the second of an image, none of a vector, and otherwise the last. */
static inline int qrt_column_axis(int rank)
{
    return rank == 4 ? 1 : rank < 2 ? -1 : rank - 1;
}

/* Copies only a tensor that is on a device, or of 16-bit floats. Close it also on failure. */
qrt_status qrt_matrix_open(qrt_stream *stream, const qrt_tensor *tensor, int axis, qrt_matrix *out);
void qrt_matrix_close(qrt_matrix *matrix);

/* Reads `count` evenly spread elements of a row, and dequantizes codes. */
void qrt_matrix_read(const qrt_matrix *matrix, size_t row, size_t count, float *out);

/* Picks the `index`-th of `count` positions among `total`: one from each equal stretch, at a place
 * that looks random, so that no periodic pattern is favoured. */
size_t qrt_spread_position(size_t index, size_t count, size_t total);

/* The position along `axis` of an element of the matrix. */
int64_t qrt_matrix_position(const qrt_matrix *matrix, size_t row, size_t column, int axis);

#endif
