#include "cases/random.h"

#include <math.h>
#include <string.h>

void rng_mix(case_rng *rng, uint64_t value)
{
    rng->state = draw_bits(rng) ^ value;
}

int64_t draw_size(case_rng *rng, int64_t least, int64_t most)
{
    int doublings = 0;
    while (least << (doublings + 1) < most)
        doublings++;
    const int64_t from = least << draw_int(rng, 0, doublings);
    return draw_int(rng, from, 2 * from < most ? 2 * from : most);
}

static double draw_fraction(case_rng *rng)
{
    return (double)(draw_bits(rng) >> 11) * 0x1p-53;
}

float draw_float(case_rng *rng, float least, float most)
{
    return (float)(least + draw_fraction(rng) * ((double)most - least));
}

int64_t draw_zipf(case_rng *rng, int64_t count)
{
    const uint64_t prime = 2654435761u;
    const uint64_t rank = (uint64_t)pow((double)count + 1, draw_fraction(rng));
    return (int64_t)(rank * prime % (uint64_t)count);
}

void draw_bytes(case_rng *rng, void *to, size_t bytes)
{
    case_rng local = *rng; /* Stays in a register, which the bytes written cannot alias. */
    uint8_t *at = to;
    for (; bytes >= sizeof(uint64_t); bytes -= sizeof(uint64_t), at += sizeof(uint64_t))
        memcpy(at, &(uint64_t){draw_bits(&local)}, sizeof(uint64_t));
    if (bytes)
        memcpy(at, &(uint64_t){draw_bits(&local)}, bytes);
    *rng = local;
}

void shuffle(case_rng *rng, int64_t *values, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        const int64_t other = draw_int(rng, 0, i), value = values[i];
        values[i] = values[other];
        values[other] = value;
    }
}

int fraction_bits(qrt_dtype dtype)
{
    return dtype == QRT_FLOAT32 ? 23 : dtype == QRT_FLOAT16 ? 10 : dtype == QRT_BFLOAT16 ? 7 : 52;
}

magnitudes float_magnitudes(qrt_dtype dtype)
{
    const int bias = dtype == QRT_FLOAT16 ? 15 : dtype == QRT_FLOAT64 ? 1023 : 127;
    return (magnitudes){1 - bias - fraction_bits(dtype), bias};
}

uint64_t draw_float_bits(case_rng *rng, qrt_dtype dtype, magnitudes range)
{
    const int width = fraction_bits(dtype), bias = float_magnitudes(dtype).most;
    const int64_t exponent = draw_int(rng, range.least, range.most);
    const int64_t biased = bias + (exponent < bias ? exponent : bias);
    const uint64_t noise = draw_bits(rng), one = (uint64_t)1 << width;
    const uint64_t sign = (noise >> 63) * one * (uint64_t)(2 * bias + 2);
    const uint64_t fraction = noise & (one - 1);
    if (biased > 0)
        return sign | (uint64_t)biased * one | fraction;
    return sign | (biased > -width ? (one | fraction) >> (1 - biased) : 0);
}

float draw_signed(case_rng *rng, magnitudes range)
{
    const uint32_t bits = (uint32_t)draw_float_bits(rng, QRT_FLOAT32, range);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float draw_non_finite(case_rng *rng)
{
    static const float values[] = {NAN, -NAN, INFINITY, -INFINITY};
    return DRAW_FROM(rng, values);
}
