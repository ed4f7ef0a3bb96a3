#include "core/tuning.h"

#include "core/text.h"

#include <string.h>

const qrt_tuning_range qrt_tuning_ranges[QRT_TUNING_COUNT] = {
    [QRT_TUNE_BAG_GROUP_SIZE] = {"bag_group_size", 3, {128, 64, 256}},
    /* Each must divide the 32 rows after which a bag adds its biases. */
    [QRT_TUNE_BAG_ROWS_8] = {"bag_rows_in_flight_8_bits", 3, {4, 2, 8}},
    [QRT_TUNE_BAG_ROWS_4] = {"bag_rows_in_flight_4_bits", 3, {4, 2, 8}},
    [QRT_TUNE_BAG_ROWS_2] = {"bag_rows_in_flight_2_bits", 3, {4, 2, 8}},
    /* The default fills a GPU twice. More work-items repeat the work of finding constants. */
    [QRT_TUNE_CHANNEL_MAP_ITEMS] = {"channel_map_items_per_unit",
                                    5,
                                    {4096, 1024, 2048, 8192, 32768}},
    [QRT_TUNE_STATISTICS_ITEMS] = {"statistics_items_per_unit", 4, {2048, 512, 1024, 4096}},
    [QRT_TUNE_BMM_TILE_ROWS] = {"bmm_tile_rows", 3, {128, 64, 32}},
    [QRT_TUNE_TENSOR_CORES] = {"int8_tensor_cores", 2, {1, 0}},
    [QRT_TUNE_INT8_TILE_ROWS] = {"int8_tile_rows", 3, {128, 64, 32}},
    /* Up to this many rows, tiles would be mostly empty and too few to fill a GPU. */
    [QRT_TUNE_INT8_FEW_ROWS] = {"int8_few_rows", 4, {16, 4, 8, 32}},
};

qrt_status qrt_tune(qrt_tuning *tuning, const char *name, int64_t value)
{
    size_t id = 0;
    while (id < QRT_TUNING_COUNT && strcmp(name, qrt_tuning_ranges[id].name) != 0)
        id++;
    if (id == QRT_TUNING_COUNT)
        return qrt_fail(QRT_ERR_ARGUMENT, "no tunable is named \"%s\"", name);
    const qrt_tuning_range *range = &qrt_tuning_ranges[id];
    char listed[64];
    qrt_text choices = qrt_text_over(listed, sizeof listed);
    for (size_t i = 0; i < range->count; i++) {
        if (range->choices[i] == value) {
            tuning->chosen[id] = (unsigned char)i;
            return QRT_OK;
        }
        qrt_text_add(&choices, "%s%d", i ? ", " : "", range->choices[i]);
    }
    return qrt_fail(QRT_ERR_ARGUMENT, "%s is %" PRId64 "; it must be one of %s", name, value,
                    listed);
}
