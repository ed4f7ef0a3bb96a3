/* A small DLRM that uses every part of the model file format. */
#ifndef QRT_TESTS_SUPPORT_SAVED_MODEL_H
#define QRT_TESTS_SUPPORT_SAVED_MODEL_H

#include "support_files.h"

/* tests/data/version-2.safetensors was saved from this. */
qrt_model *sample_model(void);

enum { SAMPLE_BATCH = 2 };

/* Its scores for one fixed request. */
void sample_scores(const qrt_model *model, qrt_stream *stream, float scores[SAMPLE_BATCH]);

/* Every node, port, size and metadata entry, bit for bit. */
void assert_models_equal(const qrt_model *a, const qrt_model *b);

#endif
