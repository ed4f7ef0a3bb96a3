/* An observer's saved state: its format, and what restoring refuses. */
#include "support.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#define MAX_WORDS 32

typedef struct state_bytes {
    uint8_t bytes[8 * MAX_WORDS];
    size_t size;
} state_bytes;

static void set_word(state_bytes *s, size_t index, uint64_t word)
{
    for (size_t i = 0; i < 8; i++)
        s->bytes[8 * index + i] = (uint8_t)(word >> 8 * i);
}

static void seal(state_bytes *s)
{
    set_word(s, s->size / 8 - 1, XXH3_64bits(s->bytes, s->size - 8));
}

static state_bytes saved(qrt_observer *observer)
{
    qrt_tensor *tensor;
    assert_succeeds(qrt_observer_save(observer, &tensor));
    state_bytes s = {.size = (size_t)qrt_tensor_describe(tensor)->count};
    assert_in_range(s.size, 1, sizeof s.bytes);
    memcpy(s.bytes, qrt_tensor_describe(tensor)->data, s.size);
    qrt_tensor_release(tensor);
    return s;
}

static state_bytes example(qrt_stream *stream, qrt_observer_kind kind)
{
    const bool binned = kind == QRT_OBSERVER_HISTOGRAM;
    qrt_observer *observer;
    assert_succeeds(
        qrt_observer_create(QRT_PARAMS(qrt_observer_params, .kind = kind, .dtype = QRT_INT8,
                                       .bins = binned ? 4 : 0, .percentile = binned ? 75 : 0),
                            &observer));
    assert_succeeds(qrt_observer_observe(stream, observer, FLOATS(-1, 0, 1.5F, 1.5F, INFINITY)));
    const state_bytes s = saved(observer);
    qrt_observer_release(observer);
    return s;
}

static void the_format_is_the_documented_one(void **state)
{
    /* clang-format off */
    static const uint64_t words[] = {
        0, 1,                                     /* The magic, set below, and the version. */
        3, 0, 6, 8, 0, 0, 4, 0, 0x4052C00000000000, /* The params. */
        1, 5, 0, 1, 0, 1,                         /* The channels and the counts. */
        0x3FC00000BF800000,                       /* -1 and 1.5 */
        1, 0, 2, 0,                               /* Bins of width 1, from -1. */
    };
    /* clang-format on */
    state_bytes wanted = {.size = sizeof words + 8};
    for (size_t i = 0; i < LENGTH(words); i++)
        set_word(&wanted, i, words[i]);
    memcpy(wanted.bytes, "qrt-obsv", 8);
    seal(&wanted);
    const state_bytes got = example(stream_of(state), QRT_OBSERVER_HISTOGRAM);
    assert_int_equal(got.size, wanted.size);
    assert_memory_equal(got.bytes, wanted.bytes, wanted.size);
}

static void every_flipped_bit_and_cut_is_refused(void **state)
{
    state_bytes s = example(stream_of(state), QRT_OBSERVER_HISTOGRAM);
    qrt_observer *observer;
    for (size_t bit = 0; bit < 8 * s.size; bit++) {
        s.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_refused(qrt_observer_restore(s.bytes, s.size, &observer), QRT_ERR_FORMAT, "state");
        s.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_refused(qrt_observer_restore(s.bytes, bit / 8, &observer), QRT_ERR_FORMAT, "state");
        assert_null(observer);
    }
    set_word(&s, 1, 2);
    seal(&s);
    assert_refused(qrt_observer_restore(s.bytes, s.size, &observer), QRT_ERR_FORMAT, "version 2");
}

static void check_usable(qrt_stream *stream, qrt_observer *observer)
{
    qrt_observer_info info;
    qrt_qparams qparams;
    assert_succeeds(qrt_observer_describe(observer, &info));
    if (info.params->kind != QRT_OBSERVER_PER_CHANNEL) {
        assert_succeeds(qrt_observer_qparams(observer, &qparams));
        assert_true(isnormal(qparams.scale) && qparams.scale > 0);
        assert_true(qparams.zero_point >= info.lowest_code &&
                    qparams.zero_point <= info.highest_code);
    }
    const qrt_status status = qrt_observer_observe(stream, observer, FLOATS(-9, 0, 1e-3F, 2, 40));
    assert_true(status == QRT_OK || status == QRT_ERR_ARGUMENT);
    const state_bytes again = saved(observer);
    qrt_observer *restored;
    assert_succeeds(qrt_observer_restore(again.bytes, again.size, &restored));
    qrt_observer_release(restored);
}

/* As from a faulty writer: the checksum is right and a field is not. */
static void wrong_fields_are_refused_or_harmless(void **state)
{
    static const uint64_t odd[] = {0,
                                   1,
                                   2,
                                   3,
                                   5,
                                   UINT64_MAX,
                                   INT64_MAX,
                                   (uint64_t)1 << 63,
                                   1 << 20,
                                   0x7FF8000000000000,
                                   0xFF8000007F800000,
                                   0x7F7FFFFFFF7FFFFF,
                                   0xBF8000003F800000,
                                   0x3F8000007FC00000,
                                   0x0000000180000001};
    qrt_stream *stream = stream_of(state);
    int refused = 0;
    for (int kind = 0; kind <= QRT_OBSERVER_HISTOGRAM; kind++) {
        const state_bytes good = example(stream, (qrt_observer_kind)kind);
        for (size_t trial = 0; trial < (good.size / 8 - 1) * LENGTH(odd); trial++) {
            state_bytes s = good;
            set_word(&s, trial / LENGTH(odd), odd[trial % LENGTH(odd)]);
            seal(&s);
            qrt_observer *observer;
            const qrt_status status = qrt_observer_restore(s.bytes, s.size, &observer);
            if (status == QRT_OK)
                check_usable(stream, observer);
            else
                assert_int_equal(status, QRT_ERR_FORMAT);
            refused += status != QRT_OK;
            qrt_observer_release(observer);
        }
    }
    assert_true(refused > 900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(the_format_is_the_documented_one, "cpu"),
        DEVICE_TEST(every_flipped_bit_and_cut_is_refused, "cpu"),
        DEVICE_TEST(wrong_fields_are_refused_or_harmless, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
