/* The cells of recurrent layers. It is C and OpenCL C. See docs/recurrent.md. */
#ifndef QRT_CPU_KERNELS_CELLS_H
#define QRT_CPU_KERNELS_CELLS_H

/* All but the last have the values of qrt_cell. */
typedef enum qrt_cell_step {
    QRT_STEP_LSTM,
    QRT_STEP_GRU,
    QRT_STEP_GRU_RESET_FIRST,
    QRT_STEP_TANH,
    QRT_STEP_RELU,
    QRT_STEP_RESET /* Only writes r * h as the output, for the weights to multiply. */
} qrt_cell_step;

#endif
