/* The oracle of recurrent cells. */
#include "cpu_kernels/recurrent.h"

#include "cpu_kernels/reference/float_math.h"

#include <math.h>

static float sigmoid(float x)
{
    return qrt_scalar_apply(QRT_FN_SIGMOID, x, 0, 0);
}

static float squash(float x)
{
    return qrt_scalar_apply(QRT_FN_TANH, x, 0, 0);
}

/* Gives the output of unit `j`, and updates its c. */
static float output_of(const qrt_cell_args *a, size_t sample, size_t j)
{
    const size_t n = a->hidden, sums_at = sample * a->gates * n + j, at = sample * a->y_stride + j;
    const float *x = a->x + sample * a->x_stride + j, *s = a->sums + sums_at;
    const float first = x[0] + s[0];
    if (a->cell == QRT_STEP_TANH)
        return squash(first);
    if (a->cell == QRT_STEP_RELU)
        return first < 0 ? 0 : first;
    if (a->cell == QRT_STEP_RESET)
        return sigmoid(first) * a->h[at];
    const float kept = sigmoid(x[n] + s[n]);
    if (a->cell == QRT_STEP_LSTM) {
        a->c[at] = fmaf(kept, a->c[at], sigmoid(first) * squash(x[2 * n] + s[2 * n]));
        return sigmoid(x[3 * n] + s[3 * n]) * squash(a->c[at]);
    }
    const float fresh = squash(a->cell == QRT_STEP_GRU ? fmaf(sigmoid(first), s[2 * n], x[2 * n])
                                                       : x[2 * n] + a->reset_sums[sums_at + 2 * n]);
    return fmaf(kept, a->h[at] - fresh, fresh);
}

void qrt_cell_scalar(const void *cell_args, size_t begin, size_t end)
{
    const qrt_cell_args *a = cell_args;
    for (size_t sample = begin; sample < end; sample++)
        for (size_t j = 0; j < a->hidden; j++) {
            const size_t at = sample * a->y_stride + j;
            const bool idle = qrt_cell_is_idle(a, sample);
            a->y[at] = idle ? 0 : output_of(a, sample, j);
            if (!idle && a->cell != QRT_STEP_RESET)
                a->h[at] = a->y[at];
        }
}
