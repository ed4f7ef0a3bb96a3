/* The parameters of the OpenCL kernels that a measurement may choose. */
#ifndef QRT_CORE_TUNING_H
#define QRT_CORE_TUNING_H

#include "core/memory.h"

typedef enum qrt_tuning_id {
    QRT_TUNE_BAG_GROUP_SIZE,
    QRT_TUNE_BAG_ROWS_8, /* Also used for float tables. */
    QRT_TUNE_BAG_ROWS_4,
    QRT_TUNE_BAG_ROWS_2,
    QRT_TUNE_CHANNEL_MAP_ITEMS,
    QRT_TUNE_STATISTICS_ITEMS,
    QRT_TUNE_BMM_TILE_ROWS,
    QRT_TUNE_TENSOR_CORES,
    QRT_TUNE_INT8_TILE_ROWS,
    QRT_TUNE_INT8_FEW_ROWS,
    QRT_TUNING_COUNT
} qrt_tuning_id;

typedef struct qrt_tuning_range {
    const char *name;
    size_t count;
    int choices[5]; /* The default comes first. */
} qrt_tuning_range;

extern const qrt_tuning_range qrt_tuning_ranges[QRT_TUNING_COUNT];

/* Positions among the choices, so zeros are the defaults. */
typedef struct qrt_tuning {
    atomic_uchar chosen[QRT_TUNING_COUNT];
} qrt_tuning;

static inline int qrt_tuned(const qrt_tuning *tuning, qrt_tuning_id id)
{
    return qrt_tuning_ranges[id].choices[tuning->chosen[id]];
}

/* Fails unless `value` is one of that parameter's choices. */
qrt_status qrt_tune(qrt_tuning *tuning, const char *name, int64_t value);

#endif
