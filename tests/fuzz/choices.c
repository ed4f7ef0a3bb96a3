#include "choices.h"

#include <stdlib.h>
#include <string.h>

struct kept {
    struct kept *next;
    void *memory;
    qrt_tensor *tensor;
};

static void keep(choices *c, struct kept item)
{
    item.next = c->kept;
    c->kept = malloc(sizeof item);
    if (!c->kept)
        abort();
    *c->kept = item;
}

void *keep_memory(choices *c, size_t bytes)
{
    void *memory = calloc(bytes + !bytes, 1);
    keep(c, (struct kept){.memory = memory});
    return memory;
}

qrt_tensor *keep_tensor(choices *c, qrt_tensor *tensor)
{
    keep(c, (struct kept){.tensor = tensor});
    return tensor;
}

void choices_release(choices *c)
{
    for (struct kept *item; (item = c->kept); free(item)) {
        c->kept = item->next;
        qrt_tensor_release(item->tensor);
        free(item->memory);
    }
}

uint8_t take_byte(choices *c)
{
    return c->at < c->end ? *c->at++ : 0;
}

bool take_bool(choices *c)
{
    return take_byte(c) & 1;
}

bool take_rarely(choices *c)
{
    return take_byte(c) >= 248;
}

int64_t take_int(choices *c, int64_t least, int64_t most)
{
    const uint8_t byte = take_byte(c);
    if (byte < 248)
        return most > least ? least + (int64_t)(byte % ((uint64_t)most - least + 1)) : least;
    const uint8_t next = take_byte(c);
    if (byte < 252)
        return byte == 248 ? (int8_t)next : next * (byte - 248);
    const uint64_t near_power = ((uint64_t)1 << next % 64) + next / 64 - 2;
    return (int64_t)(byte == 255 ? -near_power : near_power);
}

int32_t take_int32(choices *c, int32_t least, int32_t most)
{
    return (int32_t)take_int(c, least, most);
}

float take_float(choices *c, float usual)
{
    const uint8_t byte = take_byte(c);
    if (byte < 224)
        return usual * (1 + (float)byte / 16) / (float)(1 << byte % 8);
    if (byte < 240)
        return (float)(byte - 232) / 2;
    uint32_t bits = (uint32_t)take_byte(c) << 24;
    bits |= (uint32_t)take_byte(c) << 16;
    bits |= byte & 1 ? 0xFFFF : byte >> 1 & 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

const float *take_floats(choices *c, int64_t count, float usual)
{
    if (count < 0 || count > MAX_ELEMENTS || take_rarely(c))
        return NULL;
    float *values = keep_memory(c, (size_t)count * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = i < 3 ? take_float(c, usual) : values[i % 3] * (1 + (float)(i % 7) / 8);
    return values;
}

qrt_dtype take_dtype(choices *c, qrt_dtype usual)
{
    return take_rarely(c) ? (qrt_dtype)(take_byte(c) % 16) : usual;
}

qrt_qparams take_qparams(choices *c, qrt_dtype dtype)
{
    qrt_qparams qparams = {0};
    if ((dtype == QRT_UINT8 || dtype == QRT_INT8) != take_rarely(c)) {
        qparams.scale = take_float(c, 0.125F);
        qparams.zero_point = take_int32(c, 0, 127);
    }
    return qparams;
}

qrt_qparams take_channel_qparams(choices *c, int axis, int64_t channels)
{
    qrt_qparams qparams = {.axis = axis, .channels = channels};
    qparams.scales = take_floats(c, channels, 0.125F);
    if (qparams.scales && take_bool(c)) {
        int32_t *zero_points = keep_memory(c, (size_t)channels * sizeof *zero_points);
        for (int64_t i = 0; i < channels; i++)
            zero_points[i] = i < 3 ? take_int32(c, 0, 127) : zero_points[i % 3];
        qparams.zero_points = zero_points;
    }
    return qparams;
}

static int64_t take_length(choices *c)
{
    static const int64_t lengths[] = {2, 1, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 64, 100, 0};
    const int64_t choice = take_int(c, 0, 23);
    return choice >= 0 && choice < 24 ? lengths[choice % 16] : choice;
}

/* Negative if a tensor of this shape would be too large. */
static int64_t element_count(const case_extents *extents)
{
    int64_t count = 1;
    for (int axis = 0; axis < extents->rank; axis++) {
        if (extents->sizes[axis] <= 0)
            return 0;
        count = least_of(count * least_of(extents->sizes[axis], INT32_MAX), MAX_ELEMENTS + 1);
    }
    return count > MAX_ELEMENTS ? -1 : count;
}

case_extents take_extents(choices *c, int least_rank, int most_rank)
{
    case_extents extents = {
        .rank = (int)((uint64_t)take_int(c, least_rank, most_rank) % (QRT_MAX_RANK + 1))};
    for (int axis = 0; axis < extents.rank; axis++)
        extents.sizes[axis] = take_length(c);
    /* With no elements, the other lengths can be anything. */
    if (extents.rank && element_count(&extents) < 0 && take_bool(c))
        extents.sizes[take_byte(c) % extents.rank] = 0;
    for (int axis = 0; element_count(&extents) < 0; axis++)
        extents.sizes[axis] = 1;
    return extents;
}

/* For a shape with elements. */
static void take_strides(choices *c, const case_extents *extents, int64_t *strides)
{
    enum { ROW_MAJOR, CHANNELS_LAST, COLUMN_MAJOR, GAPS, ANY };
    const int kind = take_byte(c) % 5, last = extents->rank - 1;
    int64_t stride = 1;
    for (int i = 0; i <= last; i++) {
        int axis = kind == COLUMN_MAJOR ? i : last - i;
        if (kind == CHANNELS_LAST && i < last)
            axis = i ? last + 1 - i : 1;
        if (kind == GAPS)
            stride += take_byte(c) % 3;
        strides[axis] = kind == ANY ? (int8_t)take_byte(c) : stride;
        stride *= extents->sizes[axis];
        if (kind == ANY && extents->sizes[axis] == 1)
            strides[axis] = take_int(c, 0, 1);
    }
}

static uint64_t draw_element(case_rng *rng, qrt_dtype dtype, int style)
{
    const bool is_float = dtype >= QRT_FLOAT32 && dtype <= QRT_FLOAT64;
    if (style == 3)
        return draw_bits(rng);
    if (is_float)
        return draw_float_bits(rng, dtype,
                               style == 2 ? float_magnitudes(dtype) : (magnitudes){-3, 3});
    if (style == 2) /* The ends of the range, and their neighbours. */
        return ((uint64_t)one_in(rng, 2) << (qrt_dtype_bits(dtype) - 1)) - draw_bits(rng) % 2;
    return (uint64_t)draw_int(rng, style ? -9 : 1, 120);
}

qrt_tensor *take_tensor(choices *c, qrt_dtype dtype, case_extents extents,
                        const qrt_qparams *qparams)
{
    if (take_rarely(c)) {
        dtype = take_dtype(c, dtype);
        extents.sizes[take_byte(c) % QRT_MAX_RANK] = 1;
        extents = take_bool(c) ? take_extents(c, 0, 4) : extents;
    }
    const int64_t count = element_count(&extents);
    if (count < 0)
        return NULL;
    int64_t strides[QRT_MAX_RANK] = {0}, before = 0, after = count > 0;
    if (count)
        take_strides(c, &extents, strides);
    for (int axis = 0; count && axis < extents.rank; axis++)
        if (extents.sizes[axis] > 1)
            *(strides[axis] < 0 ? &before : &after) +=
                llabs(strides[axis]) * (extents.sizes[axis] - 1);
    if (before + after > 8 * MAX_ELEMENTS)
        return NULL;

    const size_t element = dtype_bytes(dtype), shift = take_rarely(c);
    uint8_t *data = (uint8_t *)keep_memory(c, (size_t)(before + after) * element + shift) + shift;
    case_rng rng = {take_byte(c)};
    const int style = (int)(rng.state % 4);
    uint64_t pattern[61];
    for (int64_t i = 0; element && i < before + after; i++) {
        if (i < (int64_t)COUNT_OF(pattern))
            pattern[i] = draw_element(&rng, dtype, style);
        store_bits(data, i, element, pattern[i % (int64_t)COUNT_OF(pattern)]);
    }
    const bool quantized = qparams && (qparams->channels || qparams->scale != 0);
    qrt_tensor *tensor = NULL;
    (void)qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = extents.rank,
                                     .shape = extents.sizes, .strides = count ? strides : NULL,
                                     .qparams = quantized ? qparams : NULL),
                          data + (size_t)before * element, &tensor);
    return keep_tensor(c, tensor);
}

qrt_tensor *take_indices(choices *c, case_extents extents, int64_t limit, bool rising)
{
    qrt_tensor *tensor = take_tensor(c, take_bool(c) ? QRT_INT32 : QRT_INT64, extents, NULL);
    if (!tensor)
        return NULL;
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    const bool ends = take_bool(c);
    int64_t value = 0;
    for (int64_t i = 0; i < info->count; i++) {
        if (!rising)
            value = i < 8 ? take_int(c, 0, most_of(limit, 1) - 1) : i * 7 % most_of(limit, 1);
        else if (ends && i == info->count - 1)
            value = limit;
        else if (i || take_rarely(c))
            value = take_int(c, most_of(least_of(value, limit), 0), limit);
        int64_t offset = 0, rest = i;
        for (int axis = info->rank - 1; axis >= 0; rest /= info->shape[axis--])
            offset += rest % info->shape[axis] * info->strides[axis];
        const size_t element = dtype_bytes(info->dtype);
        store_bits((char *)info->data + offset * (int64_t)element, 0, element, (uint64_t)value);
    }
    return tensor;
}
