#include "cases/compare.h"

#include "common/cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool differs(verdict *why, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)vsnprintf(why->text, sizeof why->text, format, values);
    va_end(values);
    return false;
}

void *read_elements(qrt_stream *stream, const qrt_tensor *tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    void *elements = cli_calloc((size_t)info->count, dtype_bytes(info->dtype));
    cli_check(qrt_tensor_read(stream, tensor, elements, tensor_bytes(info)));
    return elements;
}

static bool is_nan(qrt_dtype dtype, uint64_t bits)
{
    if (dtype < QRT_FLOAT32 || dtype > QRT_FLOAT64)
        return false;
    const uint64_t magnitude = UINT64_MAX >> (65 - qrt_dtype_bits(dtype));
    const uint64_t infinity = magnitude >> fraction_bits(dtype) << fraction_bits(dtype);
    return (bits & magnitude) > infinity;
}

static uint64_t load_bits(const void *data, int64_t position, size_t element_bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t *)data + (size_t)position * element_bytes, element_bytes);
    return bits;
}

bool same_elements(const qrt_tensor_info *info, const void *got, const void *want, verdict *why)
{
    if (memcmp(got, want, tensor_bytes(info)) == 0)
        return true;
    const size_t bytes = dtype_bytes(info->dtype);
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < info->count; i++) {
        const uint64_t a = load_bits(got, i, bytes), b = load_bits(want, i, bytes);
        if (a != b && !(is_nan(info->dtype, a) && is_nan(info->dtype, b)) && !wrong++)
            first = i;
    }
    if (!wrong)
        return true;
    case_extents place = {.rank = info->rank};
    int64_t rest = first;
    for (int axis = info->rank - 1; axis >= 0; axis--) {
        place.sizes[axis] = rest % info->shape[axis];
        rest /= info->shape[axis];
    }
    return differs(why,
                   "%" PRId64 " of %" PRId64 " elements differ; %s is 0x%0*" PRIx64
                   ", and the oracle gives 0x%0*" PRIx64,
                   wrong, info->count, format_list(place.sizes, place.rank).text, (int)(2 * bytes),
                   load_bits(got, first, bytes), (int)(2 * bytes), load_bits(want, first, bytes));
}

void mix_elements(case_rng *digest, const qrt_tensor_info *info, const void *elements)
{
    for (int64_t i = 0; i < info->count; i++) {
        const uint64_t bits = load_bits(elements, i, dtype_bytes(info->dtype));
        rng_mix(digest, is_nan(info->dtype, bits) ? UINT64_MAX : bits);
    }
}

static bool same_qparams(const qrt_qparams *a, const qrt_qparams *b)
{
    if (a->channels != b->channels)
        return false;
    if (!a->channels)
        return a->scale == b->scale && a->zero_point == b->zero_point;
    for (int64_t i = 0; i < a->channels; i++)
        if (a->scales[i] != b->scales[i] ||
            (a->zero_points ? a->zero_points[i] : 0) != (b->zero_points ? b->zero_points[i] : 0))
            return false;
    return a->axis == b->axis;
}

bool same_description(const qrt_tensor_info *got, const qrt_tensor_info *want, verdict *why)
{
    if (got->dtype != want->dtype || got->rank != want->rank ||
        memcmp(got->shape, want->shape, (size_t)want->rank * sizeof *want->shape) != 0)
        return differs(why, "the output is %s %s, and the oracle's is %s %s",
                       qrt_dtype_name(got->dtype), format_list(got->shape, got->rank).text,
                       qrt_dtype_name(want->dtype), format_list(want->shape, want->rank).text);
    return same_qparams(&got->qparams, &want->qparams) ||
           differs(why, "the output's qparams are not the oracle's");
}

float *error_bounds(qrt_context *context, const char *device, const op_case *c,
                    const qrt_stream *ran)
{
    qrt_placement placement;
    cli_check(qrt_stream_placement(ran, &placement));
    char backend[32];
    (void)snprintf(backend, sizeof backend, "%.*s", (int)strcspn(placement.device, ":"),
                   placement.device);
    if (!c->error_bound ||
        !registry_is_inexact(qrt_op_name(c->op), backend, qrt_tensor_describe(c->inputs[0])->dtype))
        return NULL;
    qrt_stream *stream = NULL;
    qrt_tensor *sizes = NULL, *result = NULL;
    cli_check(qrt_stream_create(context, device, &stream));
    cli_check(qrt_tensor_to(stream, c->inputs[0], "cpu", &sizes));
    const qrt_tensor_info *info = qrt_tensor_describe(sizes);
    float *values = info->data;
    for (int64_t i = 0; i < info->count; i++)
        values[i] = fabsf(values[i]);
    cli_check(qrt_op_run(stream, c->error_bound, &sizes, 1, &result));
    float *bounds = read_elements(stream, result);
    qrt_tensor_release(result);
    qrt_tensor_release(sizes);
    qrt_stream_release(stream);
    return bounds;
}

/* A bound that is not finite comes from such an input, which has one right result. */
static bool is_within(double bound, const qrt_tensor_info *info, const void *got, const void *want)
{
    if (!isfinite(bound))
        return false;
    if (info->dtype == QRT_FLOAT32) {
        const double a = *(const float *)got, b = *(const float *)want;
        return isfinite(b) && fabs(a - b) <= bound + 0x1p-22 * fabs(b);
    }
    const int flip = info->dtype == QRT_INT8 ? 0x80 : 0;
    const int steps = abs((*(const uint8_t *)got ^ flip) - (*(const uint8_t *)want ^ flip));
    return steps <= 1 + bound / info->qparams.scale;
}

void accept_within(const float *bounds, const qrt_tensor_info *info, void *got, const void *want)
{
    const size_t bytes = dtype_bytes(info->dtype);
    for (size_t i = 0; bounds && i < (size_t)info->count; i++) {
        uint8_t *element = (uint8_t *)got + i * bytes;
        const uint8_t *wanted = (const uint8_t *)want + i * bytes;
        if (is_within(bounds[i], info, element, wanted))
            memcpy(element, wanted, bytes);
    }
}

bool same_tensor(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *want, verdict *why)
{
    return close_tensor(stream, got, want, NULL, why);
}

bool close_tensor(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *want,
                  const float *bounds, verdict *why)
{
    const qrt_tensor_info *info = qrt_tensor_describe(want);
    if (!same_description(qrt_tensor_describe(got), info, why))
        return false;
    void *got_elements = read_elements(stream, got), *want_elements = read_elements(stream, want);
    accept_within(bounds, info, got_elements, want_elements);
    const bool same = same_elements(info, got_elements, want_elements, why);
    free(got_elements);
    free(want_elements);
    return same;
}
