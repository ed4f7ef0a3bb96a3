/* Checked qparams. Their per-channel arrays live in a block that tensors and ops share. */
#ifndef QRT_CORE_QPARAMS_H
#define QRT_CORE_QPARAMS_H

#include "core/memory.h"

#include <qrt/tensor.h>

typedef struct qrt_qparam_block qrt_qparam_block;

static inline bool qrt_qparams_present(const qrt_qparams *qparams)
{
    return qparams && (qparams->scale != 0 || qparams->zero_point || qparams->channels);
}

/* `what` names the owner in the message, such as "output". */
qrt_status qrt_check_scale(const char *what, qrt_dtype dtype, float scale, int32_t zero_point);

/* Checks `from` for codes of `dtype`. The copy's arrays lie in `*block`, NULL if it has none. */
qrt_status qrt_qparams_copy(const qrt_qparams *from, qrt_dtype dtype, qrt_qparams *to,
                            qrt_qparam_block **block);

/* Checks that per-channel qparams match the shape. */
qrt_status qrt_qparams_fit(const qrt_qparams *qparams, int rank, const int64_t *shape);

/* Compares qparams that came from qrt_qparams_copy(). */
bool qrt_qparams_equal(const qrt_qparams *a, const qrt_qparams *b);

qrt_qparam_block *qrt_qparam_block_retain(qrt_qparam_block *block);
void qrt_qparam_block_release(qrt_qparam_block *block);

#endif
