#include "cpu_kernels/reference/scalar.h"

#include <math.h>
#include <string.h>

typedef union float_word {
    float value;
    uint32_t bits;
} float_word;

static float from_half(unsigned half)
{
    const unsigned exponent = half >> 10 & 31, fraction = half & 1023;
    float_word word;
    if (exponent == 31)
        word.bits = 0x7F800000 | (fraction ? 0x400000 | fraction << 13 : 0);
    else if (exponent == 0)
        word.value = (float)fraction * 0x1p-24f;
    else
        word.value = (float)(1024 + fraction) * (float)(1u << exponent) * 0x1p-25f;
    word.bits |= (half & 0x8000) << 16;
    return word.value;
}

static uint16_t to_half(float value)
{
    const uint32_t bits = (float_word){value}.bits, sign = bits >> 16 & 0x8000;
    const float size = fabsf(value);
    if (isnan(value))
        return (uint16_t)(sign | 0x7E00 | (bits >> 13 & 1023));
    if (size >= 65520)
        return (uint16_t)(sign | 0x7C00);
    const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    /* A fraction that rounds up to 2048 carries into the exponent. */
    const int fraction = (int)rintf(ldexpf(size, 10 - exponent));
    return (uint16_t)(sign | (unsigned)((exponent + 14) * 1024 + fraction));
}

static uint16_t to_bfloat(float value)
{
    const uint32_t bits = (float_word){value}.bits, kept = bits >> 16, dropped = bits & 0xFFFF;
    if (isnan(value))
        return (uint16_t)(kept | 0x40);
    return (uint16_t)(kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2)));
}

static float load_narrow(const void *array, qrt_elem type, size_t i)
{
    const size_t size = qrt_elem_bits(type) / 8;
    const char *at = (const char *)array + i * size;
    if (type == QRT_F32) {
        float value;
        memcpy(&value, at, sizeof value);
        return value;
    }
    uint16_t narrow;
    memcpy(&narrow, at, sizeof narrow);
    return type == QRT_F16 ? from_half(narrow) : (float_word){.bits = (uint32_t)narrow << 16}.value;
}

double qrt_scalar_load_double(const void *array, qrt_elem type, size_t i)
{
    double value;
    if (type != QRT_F64)
        return load_narrow(array, type, i);
    memcpy(&value, (const char *)array + i * sizeof value, sizeof value);
    return value;
}

float qrt_scalar_load(const void *array, qrt_elem type, size_t i)
{
    return type == QRT_F64 ? (float)qrt_scalar_load_double(array, type, i)
                           : load_narrow(array, type, i);
}

void qrt_scalar_store(void *array, qrt_elem type, size_t i, float value)
{
    if (type == QRT_F32) {
        memcpy((char *)array + i * sizeof value, &value, sizeof value);
        return;
    }
    const uint16_t narrow = type == QRT_F16 ? to_half(value) : to_bfloat(value);
    memcpy((char *)array + i * sizeof narrow, &narrow, sizeof narrow);
}

int64_t qrt_scalar_load_code(const void *array, qrt_elem type, size_t i)
{
    const uint8_t *bytes = array;
    switch (type) {
    case QRT_U2:
        return bytes[i / 4] >> (i % 4 * 2) & 3;
    case QRT_U4:
        return bytes[i / 2] >> (i % 2 * 4) & 15;
    case QRT_U8:
        return bytes[i];
    case QRT_B8:
        return bytes[i] != 0;
    case QRT_I8:
        return ((const int8_t *)array)[i];
    case QRT_I32:
        return ((const int32_t *)array)[i];
    default:
        return ((const int64_t *)array)[i];
    }
}

void qrt_scalar_store_integer(void *array, qrt_elem type, size_t i, int64_t value)
{
    if (type == QRT_B8)
        ((uint8_t *)array)[i] = value != 0;
    else if (type == QRT_I32)
        ((uint32_t *)array)[i] = (uint32_t)value;
    else
        ((int64_t *)array)[i] = value;
}

void qrt_scalar_store_code(void *array, qrt_elem type, size_t i, float value, int32_t zero_point,
                           int32_t lowest)
{
    const double low = type == QRT_U8 ? 0 : type == QRT_I8 ? INT8_MIN : INT32_MIN;
    const double high = type == QRT_U8 ? UINT8_MAX : type == QRT_I8 ? INT8_MAX : INT32_MAX;
    double code = (isnan(value) ? 0 : (double)rintf(value)) + zero_point;
    code = code < low ? low : code > high ? high : code;
    code = code < lowest ? lowest : code;
    if (type == QRT_U8)
        ((uint8_t *)array)[i] = (uint8_t)code;
    else if (type == QRT_I8)
        ((int8_t *)array)[i] = (int8_t)code;
    else
        ((int32_t *)array)[i] = (int32_t)code;
}
