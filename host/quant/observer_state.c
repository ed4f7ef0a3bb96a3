/* An observer as bytes. docs/calibration.md specifies the format. */
#include "core/float_mode.h"
#include "core/half.h"
#include "quant/observer.h"

#include <math.h>
#include <xxhash.h>

#define MAGIC "qrt-obsv"
#define VERSION 1
#define WORD ((size_t)8)

/* The head is one little-endian 64-bit word for each of these. */
enum field {
    FIELD_MAGIC,
    FIELD_VERSION,
    FIELD_KIND,
    FIELD_SCHEME,
    FIELD_DTYPE,
    FIELD_BITS,
    FIELD_REDUCE_RANGE,
    FIELD_AXIS,
    FIELD_BINS,
    FIELD_AVERAGING_CONSTANT,
    FIELD_PERCENTILE,
    FIELD_CHANNELS,
    FIELD_COUNT,
    FIELD_NEGATIVE_INFINITIES,
    FIELD_POSITIVE_INFINITIES,
    FIELD_BATCHES,
    FIELD_ZEROS,
    HEAD_WORDS
};

typedef union word {
    int64_t integer;
    uint64_t bits;
    double real;
} word;

static uint8_t *put(uint8_t *at, uint64_t bits, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        *at++ = (uint8_t)(bits >> 8 * i);
    return at;
}

static word take(const uint8_t **at, size_t bytes)
{
    word value = {0};
    for (size_t i = 0; i < bytes; i++)
        value.bits |= (uint64_t) * (*at)++ << 8 * i;
    return value;
}

/* The head, a pair of floats for each channel, the bins and the checksum. */
static uint64_t state_bytes(uint64_t channels, uint64_t bins)
{
    return (HEAD_WORDS + channels + bins + 1) * WORD;
}

qrt_status qrt_observer_save(qrt_observer *observer, qrt_tensor **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(observer);
    QRT_LOCK_OBSERVER(observer);
    const qrt_observer_params *p = &observer->params;
    const word head[HEAD_WORDS] = {
        [FIELD_VERSION] = {VERSION},
        [FIELD_KIND] = {p->kind},
        [FIELD_SCHEME] = {p->scheme},
        [FIELD_DTYPE] = {p->dtype},
        [FIELD_BITS] = {p->bits},
        [FIELD_REDUCE_RANGE] = {p->reduce_range},
        [FIELD_AXIS] = {p->axis},
        [FIELD_BINS] = {p->bins},
        [FIELD_AVERAGING_CONSTANT] = {.real = p->averaging_constant},
        [FIELD_PERCENTILE] = {.real = p->percentile},
        [FIELD_CHANNELS] = {(int64_t)observer->channels},
        [FIELD_COUNT] = {observer->tally.count},
        [FIELD_NEGATIVE_INFINITIES] = {observer->tally.negative_infinities},
        [FIELD_POSITIVE_INFINITIES] = {observer->tally.positive_infinities},
        [FIELD_BATCHES] = {observer->tally.batches},
        [FIELD_ZEROS] = {observer->bins.zeros},
    };
    QRT_TRY(qrt_host_vector(QRT_UINT8, state_bytes(observer->channels, (uint64_t)p->bins), out));
    uint8_t *const start = memcpy((*out)->info.data, MAGIC, WORD), *at = start + WORD;
    for (size_t i = FIELD_VERSION; i < HEAD_WORDS; i++)
        at = put(at, head[i].bits, WORD);
    for (size_t i = 0; i < 2 * observer->channels; i++)
        at = put(at, qrt_float_bits(observer->ranges[i]), sizeof(float));
    for (int32_t i = 0; i < p->bins; i++)
        at = put(at, (uint64_t)observer->bins.counts[i], WORD);
    put(at, XXH3_64bits(start, (size_t)(at - start)), WORD);
    return QRT_OK;
}

static qrt_status refuse(const char *flaw)
{
    return qrt_fail(QRT_ERR_FORMAT, "the observer's state is damaged: %s", flaw);
}

static qrt_status read_head(const uint8_t *bytes, size_t size, word head[HEAD_WORDS])
{
    if (size < 2 * WORD || memcmp(bytes, MAGIC, WORD) != 0)
        return qrt_fail(QRT_ERR_FORMAT, "these %zu bytes are not an observer's state", size);
    const uint8_t *at = bytes + WORD, *checksum = bytes + size - WORD;
    const uint64_t version = take(&at, WORD).bits;
    if (version != VERSION)
        return qrt_fail(QRT_ERR_FORMAT,
                        "the observer's state has version %" PRIu64 "; this library reads %d",
                        version, VERSION);
    if (size < state_bytes(0, 0) || take(&checksum, WORD).bits != XXH3_64bits(bytes, size - WORD))
        return refuse("it is cut short, or its checksum differs");
    for (size_t i = FIELD_KIND; i < HEAD_WORDS; i++)
        head[i] = take(&at, WORD);
    for (size_t i = FIELD_KIND; i <= FIELD_BINS; i++)
        if (head[i].integer != (int32_t)head[i].integer)
            return refuse("a param is out of range");
    if (head[FIELD_CHANNELS].bits > INT32_MAX || head[FIELD_BINS].bits > QRT_MAX_BINS ||
        size != state_bytes(head[FIELD_CHANNELS].bits, head[FIELD_BINS].bits))
        return refuse("its size does not fit its channels and bins");
    return QRT_OK;
}

static qrt_status create_from(const word head[HEAD_WORDS], qrt_observer **out)
{
    const qrt_status status = qrt_observer_create(
        QRT_PARAMS(qrt_observer_params, .kind = (qrt_observer_kind)head[FIELD_KIND].integer,
                   .scheme = (qrt_scheme)head[FIELD_SCHEME].integer,
                   .dtype = (qrt_dtype)head[FIELD_DTYPE].integer,
                   .bits = (int32_t)head[FIELD_BITS].integer,
                   .reduce_range = head[FIELD_REDUCE_RANGE].integer != 0,
                   .axis = (int32_t)head[FIELD_AXIS].integer,
                   .bins = (int32_t)head[FIELD_BINS].integer,
                   .averaging_constant = (float)head[FIELD_AVERAGING_CONSTANT].real,
                   .percentile = head[FIELD_PERCENTILE].real),
        out);
    return status == QRT_OK || status == QRT_ERR_MEMORY ? status
                                                        : refuse("a param is out of range");
}

/* Takes `part` from what is left of the count, if there is that much. */
static bool deduct(int64_t *left, int64_t part)
{
    if (part < 0 || part > *left)
        return false;
    *left -= part;
    return true;
}

/* The bins hold the `finite` values, and reach from the least of them to the greatest. */
static bool read_bins(qrt_observer *observer, const uint8_t *at, int64_t zeros, int64_t finite)
{
    qrt_bins *bins = &observer->bins;
    const float least = observer->ranges[0], greatest = observer->ranges[1];
    bins->grid = qrt_grid_for(least, greatest, bins->capacity);
    bins->zeros = zeros;
    const int32_t first = finite ? qrt_grid_bin(&bins->grid, least) : 0;
    const int32_t last = finite ? qrt_grid_bin(&bins->grid, greatest) : -1;
    bool sound = deduct(&finite, zeros) && (!zeros || (least <= 0 && greatest >= 0));
    for (int32_t i = 0, bin = -bins->grid.below; sound && i < bins->capacity; i++, bin++) {
        const int64_t count = bins->counts[i] = take(&at, WORD).integer;
        const bool may_hold = bin >= first && bin <= last && (bin < 0 || greatest > 0);
        sound = deduct(&finite, count) && (may_hold || !count);
    }
    return sound && !finite;
}

static qrt_status read_state(qrt_observer *observer, const word head[HEAD_WORDS], const uint8_t *at)
{
    const qrt_observer_kind kind = observer->params.kind;
    const size_t channels = (size_t)head[FIELD_CHANNELS].bits;
    if ((kind != QRT_OBSERVER_PER_CHANNEL && channels != 1) ||
        observer->params.bins != head[FIELD_BINS].integer)
        return refuse("its channels and bins do not fit its kind");
    QRT_TRY(qrt_observer_fix_channels(observer, channels));
    for (size_t i = 0; i < 2 * channels; i++)
        observer->ranges[i] = qrt_float_from_bits((uint32_t)take(&at, sizeof(float)).bits);
    bool any_range = false;
    for (size_t c = 0; c < channels; c++) {
        const float least = observer->ranges[c], greatest = observer->ranges[channels + c];
        if (least == INFINITY && greatest == -INFINITY)
            continue;
        if (!isfinite(least) || !isfinite(greatest) || least > greatest)
            return refuse("a range is not finite, or is reversed");
        any_range = true;
    }

    const qrt_tally tally = {head[FIELD_COUNT].integer, head[FIELD_NEGATIVE_INFINITIES].integer,
                             head[FIELD_POSITIVE_INFINITIES].integer, head[FIELD_BATCHES].integer};
    const int64_t zeros = head[FIELD_ZEROS].integer;
    const bool averaged = kind == QRT_OBSERVER_MOVING_AVERAGE && any_range;
    int64_t finite = tally.count;
    if (!deduct(&finite, tally.negative_infinities) ||
        !deduct(&finite, tally.positive_infinities) || any_range != (finite > 0) ||
        (!channels && tally.count) ||
        (averaged ? tally.batches < 1 || tally.batches > finite : tally.batches != 0) ||
        (kind == QRT_OBSERVER_HISTOGRAM ? !read_bins(observer, at, zeros, finite) : zeros != 0))
        return refuse("its counts do not add up");
    observer->tally = tally;
    return QRT_OK;
}

qrt_status qrt_observer_restore(const void *bytes, size_t size, qrt_observer **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    if (size)
        QRT_REQUIRE(bytes);
    word head[HEAD_WORDS];
    qrt_observer *observer;
    QRT_TRY(read_head(bytes, size, head));
    QRT_TRY(create_from(head, &observer));
    const qrt_status status =
        read_state(observer, head, (const uint8_t *)bytes + HEAD_WORDS * WORD);
    if (status == QRT_OK)
        *out = observer;
    else
        qrt_observer_release(observer);
    return status;
}
