/* LSTM, GRU and plain recurrent layers over any number of steps. See docs/recurrent.md.
 *
 * A cell has G gates and S states, of H values each. The op "recurrent" takes
 *     "x"        float32 [T, B, G * H]: the input of each step after its own linear layer
 *     "state"    float32 [S, B, H], optional: the first state, by default zeros
 *     "lengths"  int32 or int64 [B], optional: how many of its steps each sample has, 0 to T
 * and gives float32 [T + S, B, H]: the output of each step, and then the last state. */
#ifndef QRT_RECURRENT_H
#define QRT_RECURRENT_H

#include <qrt/op.h>
#include <qrt/weights.h>

QRT_BEGIN_DECLS

/* The gates are in PyTorch's order. */
typedef enum qrt_cell {
    QRT_CELL_LSTM,            /* The gates i, f, g and o, and the states h and c. */
    QRT_CELL_GRU,             /* The gates r, z and n. */
    QRT_CELL_GRU_RESET_FIRST, /* It applies r before the weights, as ONNX does by default. */
    QRT_CELL_TANH,
    QRT_CELL_RELU
} qrt_cell;

typedef struct qrt_recurrent_params {
    size_t size;
    qrt_cell cell;
    bool reverse;     /* Runs from each sample's last step to its first. */
    bool batch_first; /* Swaps the first two axes of x, the state and the result. */
} qrt_recurrent_params;

/* `weights` are [G * H, H], float32 or int8, and multiply h at each step. The op retains them. NULL
 * `params` give an LSTM. */
QRT_API qrt_status qrt_recurrent_create(const qrt_weights *weights,
                                        const qrt_recurrent_params *params, qrt_op **out);

QRT_END_DECLS

#endif
