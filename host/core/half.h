/* float16 on the host, for the scales and biases that import, export and checks handle. */
#ifndef QRT_CORE_HALF_H
#define QRT_CORE_HALF_H

#include <stdint.h>
#include <string.h>

#define QRT_HALF_MAX 65504.0f

static inline uint32_t qrt_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float qrt_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float qrt_half_to_float(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFFu;
    if (magnitude < 0x400)
        return qrt_float_from_bits(sign | qrt_float_bits((float)magnitude * 0x1p-24f));
    const uint32_t exponent_gap = magnitude < 0x7C00 ? 0x38000000 : 0x70000000;
    return qrt_float_from_bits(sign | ((magnitude << 13) + exponent_gap));
}

/* To nearest, ties to even. NaN and values past the range give infinity. */
static inline uint16_t qrt_float_to_half(float value)
{
    const uint32_t sign = qrt_float_bits(value) >> 16 & 0x8000;
    const uint32_t magnitude = qrt_float_bits(value) & 0x7FFFFFFF;
    if (magnitude >= 0x47800000)
        return (uint16_t)(sign | 0x7C00);
    if (magnitude < 0x38800000) /* Adding 0.5 rounds to the grid of float16's denormals. */
        return (uint16_t)(sign | (qrt_float_bits(qrt_float_from_bits(magnitude) + 0.5f) & 0x7FF));
    return (uint16_t)(sign | (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13);
}

#endif
