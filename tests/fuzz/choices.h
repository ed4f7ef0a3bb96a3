/* Turns a fuzzer's bytes into arguments. Low bytes give ordinary values and high ones extreme
 * values. Once the bytes run out, every choice is the plainest. */
#ifndef QRT_FUZZ_CHOICES_H
#define QRT_FUZZ_CHOICES_H

#include "cases/case.h"

/* The most elements of a tensor, which bounds the time of a call. */
#define MAX_ELEMENTS 8192

typedef struct choices {
    const uint8_t *at, *end;
    struct kept *kept;
} choices;

/* Zeroed memory of exactly that size, and a tensor, that last until choices_release(). */
void *keep_memory(choices *c, size_t bytes);
qrt_tensor *keep_tensor(choices *c, qrt_tensor *tensor);
void choices_release(choices *c);

uint8_t take_byte(choices *c);
bool take_bool(choices *c);
bool take_rarely(choices *c);

#define TAKE_FROM(c, array) ((array)[take_byte(c) % COUNT_OF(array)])

/* Mostly in [least, most]; otherwise anything. */
int64_t take_int(choices *c, int64_t least, int64_t most);
int32_t take_int32(choices *c, int32_t least, int32_t most);

/* Mostly `usual` or near it; otherwise any bits. */
float take_float(choices *c, float usual);
const float *take_floats(choices *c, int64_t count, float usual);

/* Mostly `usual`; otherwise any, valid or not. */
qrt_dtype take_dtype(choices *c, qrt_dtype usual);

/* Mostly per tensor for codes, and none for other dtypes. */
qrt_qparams take_qparams(choices *c, qrt_dtype dtype);
qrt_qparams take_channel_qparams(choices *c, int axis, int64_t channels);

/* Mostly of that rank. */
case_extents take_extents(choices *c, int least_rank, int most_rank);

/* Mostly as described, with any strides and alignment, and no byte to spare at either end.
 * NULL if the library refuses it or it is too large. `qparams` may be NULL. */
qrt_tensor *take_tensor(choices *c, qrt_dtype dtype, case_extents extents,
                        const qrt_qparams *qparams);

/* int32 or int64, mostly in [0, limit). If `rising`, they mostly run from 0 up to `limit`. */
qrt_tensor *take_indices(choices *c, case_extents extents, int64_t limit, bool rising);

#endif
