/* Packs a layer's weights for the kernels that read them. */
#include "backends/opencl/layers.h"

/* Groups with fewer outputs would leave most of the smallest tile empty. */
#define MIN_TILED_OUTPUTS 32

static size_t group_outputs(const qrt_weights_info *w)
{
    return (size_t)(w->outputs / w->groups);
}

/* The first input channel of an output's group. */
static size_t first_input(const qrt_weights_info *w, size_t output)
{
    return output / group_outputs(w) * (size_t)w->inputs;
}

/* The most words of a pixel that any four outputs read. */
static size_t direct_words(const qrt_weights_info *w)
{
    size_t words = 0;
    for (size_t n = 0; n < (size_t)w->outputs; n++) {
        const size_t end = qrt_ceil_div(first_input(w, n) + (size_t)w->inputs, 4);
        words = QRT_MAX(words, end - first_input(w, n / 4 * 4) / 4);
    }
    return words;
}

/* Sets the layout, and returns how many pitches it has. */
static size_t lay_out(const qrt_weights_info *w, qrt_cl_weights *packed)
{
    packed->direct = w->groups > 1 && group_outputs(w) < MIN_TILED_OUTPUTS;
    packed->pitch = qrt_round_up(packed->direct ? (size_t)w->outputs : group_outputs(w), 4);
    const size_t matrices = packed->direct ? 1 : (size_t)w->groups;
    if (w->dtype == QRT_FLOAT32)
        return matrices * (size_t)w->depth;
    if (packed->direct) {
        packed->words = direct_words(w);
        return (size_t)(w->kernel[0] * w->kernel[1]) * packed->words + 1;
    }
    packed->words = qrt_round_up((size_t)w->depth, QRT_CHUNK) / 4;
    return matrices * (packed->words + 1);
}

double qrt_cl_weights_bytes(const qrt_weights_info *weights)
{
    qrt_cl_weights packed = {0};
    const size_t pitches = lay_out(weights, &packed);
    return 4.0 * (double)pitches * (double)packed.pitch;
}

/* `column` is the output's first word, and `last` the step that takes its total. */
static void pack_codes(const qrt_weights_info *w, const qrt_cl_weights *packed, size_t output,
                       size_t last, uint32_t *column)
{
    const size_t inputs = (size_t)w->inputs, taps = (size_t)w->depth / inputs;
    const int8_t *from = (const int8_t *)w->values + output * taps * inputs;
    const size_t tap_bytes = packed->direct ? 4 * packed->words : inputs;
    const size_t skipped =
        packed->direct ? first_input(w, output) - first_input(w, output / 4 * 4) / 4 * 4 : 0;
    int32_t total = 0;
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t c = 0; c < inputs; c++, from++) {
            const size_t k = tap * tap_bytes + skipped + c;
            column[k / 4 * packed->pitch] |= (uint32_t)(uint8_t)*from << k % 4 * 8;
            total += *from;
        }
    column[last * packed->pitch] = (uint32_t)total;
}

static qrt_status upload(qrt_cl_device *device, const qrt_weights_info *w, qrt_cl_weights *packed)
{
    const size_t pitches = lay_out(w, packed), depth = (size_t)w->depth;
    void *values = qrt_calloc(pitches * packed->pitch, 4);
    if (!values)
        return QRT_ERR_MEMORY;
    const size_t columns = packed->direct ? (size_t)w->outputs : group_outputs(w);
    const size_t steps = packed->direct ? pitches : pitches / (size_t)w->groups;
    for (size_t n = 0; n < (size_t)w->outputs; n++) {
        const size_t at = n / columns * steps * packed->pitch + n % columns;
        if (w->dtype == QRT_INT8)
            pack_codes(w, packed, n, steps - 1, (uint32_t *)values + at);
        else
            for (size_t k = 0; k < depth; k++)
                ((float *)values)[at + k * packed->pitch] =
                    ((const float *)w->values)[n * depth + k];
    }
    const qrt_status status =
        qrt_cl_alloc(device, 4 * pitches * packed->pitch, values, &packed->values);
    free(values);
    return status;
}

static void destroy(qrt_cached *cached)
{
    qrt_cl_free(((qrt_cl_weights *)cached)->values);
    free(cached);
}

qrt_status qrt_cl_weights_for(qrt_cl_device *device, const qrt_weights *weights,
                              const qrt_cl_weights **out)
{
    *out = (const qrt_cl_weights *)qrt_cache_find(&weights->packed, &device->base);
    if (*out)
        return QRT_OK;
    qrt_cl_weights *packed = qrt_calloc(1, sizeof *packed);
    if (!packed)
        return QRT_ERR_MEMORY;
    const qrt_status status = upload(device, &weights->info, packed);
    if (status != QRT_OK) {
        free(packed);
        return status;
    }
    packed->base.destroy = destroy;
    qrt_cache_add(&weights->packed, &device->base, &packed->base);
    *out = packed;
    return QRT_OK;
}
