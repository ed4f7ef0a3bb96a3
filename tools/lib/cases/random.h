/* Seeded random numbers: a seed gives the same cases on every machine.
 *
 * C leaves open the order in which arguments and operands are evaluated, so draw at most once in
 * an expression, or two compilers will build different cases. */
#ifndef QRT_CASES_RANDOM_H
#define QRT_CASES_RANDOM_H

#include <qrt/dtype.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct case_rng {
    uint64_t state;
} case_rng;

/* SplitMix64. */
static inline uint64_t draw_bits(case_rng *rng)
{
    uint64_t bits = rng->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* Ranges include both ends. */
static inline int64_t draw_int(case_rng *rng, int64_t least, int64_t most)
{
    return least + (int64_t)(draw_bits(rng) % (uint64_t)(most - least + 1));
}

static inline bool one_in(case_rng *rng, int chances)
{
    return draw_int(rng, 1, chances) == 1;
}

#define DRAW_FROM(rng, array) ((array)[draw_int(rng, 0, (int64_t)COUNT_OF(array) - 1)])

/* Makes the rest of the sequence depend on `value`. */
void rng_mix(case_rng *rng, uint64_t value);

/* Small values are as likely as large ones in each doubling. `least` is at least 1. */
int64_t draw_size(case_rng *rng, int64_t least, int64_t most);

/* In [least, most). */
float draw_float(case_rng *rng, float least, float most);

/* An index below `count`, where the k-th most common has a chance of about 1 / k. The common ones
 * are scattered over the whole range. */
int64_t draw_zipf(case_rng *rng, int64_t count);

void draw_bytes(case_rng *rng, void *to, size_t bytes);
void shuffle(case_rng *rng, int64_t *values, int64_t count);

/* The powers of two that finite floats of either sign are drawn from. */
typedef struct magnitudes {
    int least, most;
} magnitudes;

int fraction_bits(qrt_dtype dtype);

/* The exponents of a float dtype's least denormal and greatest value. */
magnitudes float_magnitudes(qrt_dtype dtype);

/* The bits of a float. Magnitudes past the dtype's give its largest ones, denormals or zero. */
uint64_t draw_float_bits(case_rng *rng, qrt_dtype dtype, magnitudes range);

float draw_signed(case_rng *rng, magnitudes range);
float draw_non_finite(case_rng *rng);

#endif
