#include "qbench/shapes.h"

#include "cases/names.h"
#include "common/cli.h"

#include <qrt/file.h>

#include <stdlib.h>
#include <string.h>

typedef enum value_kind { NUMBER, FLAG, CHOICE, DTYPE, BITS, EXTENTS, WORKLOAD, TABLE } value_kind;

#define FIELD(name) offsetof(case_shape, name), sizeof(((case_shape *)0)->name)

static const struct shape_option {
    const char *name;
    value_kind kind;
    size_t offset, size;
    int64_t most;
    const char *choices[4]; /* The field takes the position of the choice. */
} options[SHAPE_OPTION_COUNT] = {
    {"workload", WORKLOAD, offsetof(case_shape, workload), sizeof(char *),
     .choices = {"fbgemm", "mlperf"}},
    {"table", TABLE, offsetof(case_shape, table), sizeof(qrt_table *), 0, {0}},
    {"dtype", DTYPE, FIELD(dtype), 0, {0}},
    {"bits", BITS, FIELD(dtype), .choices = {"8", "4", "2"}},
    {"rows", NUMBER, FIELD(rows), INT32_MAX, {0}},
    {"dim", NUMBER, FIELD(dim), QRT_MAX_DIM, {0}},
    {"tables", NUMBER, FIELD(tables), 1 << 16, {0}},
    {"batch", NUMBER, FIELD(batch), QRT_MAX_INDICES, {0}},
    {"bag", NUMBER, FIELD(bag), QRT_MAX_INDICES, {0}},
    {"ragged", FLAG, FIELD(ragged), 0, {0}},
    {"weighted", FLAG, FIELD(weighted), 0, {0}},
    {"mode", CHOICE, FIELD(pooling), .choices = {"sum", "mean", "max"}},
    {"distribution", CHOICE, FIELD(zipf), .choices = {"uniform", "zipf"}},
    {"out-dtype", DTYPE, FIELD(out_dtype), 0, {0}},
    {"index-dtype", DTYPE, FIELD(index_dtype), 0, {0}},
    {"shape", EXTENTS, FIELD(extents), 0, {0}},
    {"outputs", NUMBER, FIELD(outputs), INT32_MAX, {0}},
    {"kernel", NUMBER, FIELD(kernel), QRT_MAX_CONV_STEP, {0}},
    {"stride", NUMBER, FIELD(stride), QRT_MAX_CONV_STEP, {0}},
    {"groups", NUMBER, FIELD(groups), INT32_MAX, {0}},
    {"layout", CHOICE, FIELD(channels_last), .choices = {"first", "last"}},
    {"per-channel", FLAG, FIELD(per_channel), 0, {0}},
    {"method", CHOICE, FIELD(mse), .choices = {"minmax", "mse"}},
};

void list_shape_options(struct option *to, int first_code)
{
    for (int i = 0; i < SHAPE_OPTION_COUNT; i++)
        to[i] = (struct option){options[i].name,
                                options[i].kind == FLAG ? no_argument : required_argument, NULL,
                                first_code + i};
}

static void parse_extents(const char *text, case_extents *extents)
{
    memset(extents, 0, sizeof *extents);
    for (const char *at = text;; at++) {
        if (extents->rank == QRT_MAX_RANK)
            cli_usage_error("--shape is '%s'; it may have at most %d sizes", text, QRT_MAX_RANK);
        const size_t length = strcspn(at, "x,");
        char *size = memcpy(cli_calloc(length + 1, 1), at, length);
        extents->sizes[extents->rank++] = cli_parse_int("a size in --shape", size, 1, INT32_MAX);
        free(size);
        at += length;
        if (!*at)
            return;
    }
}

static int64_t parse_number(const struct shape_option *option, const char *flag, const char *text)
{
    static const qrt_dtype code_dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2};
    switch (option->kind) {
    case FLAG:
        return true;
    case CHOICE:
        return (int64_t)cli_parse_choice(flag, text, option->choices);
    case DTYPE:
        return parse_dtype(flag, text);
    case BITS:
        return code_dtypes[cli_parse_choice(flag, text, option->choices)];
    default:
        return cli_parse_int(flag, text, 1, option->most);
    }
}

void choose_shape(shape_choices *choices, int number, const char *text)
{
    const struct shape_option *option = &options[number];
    char flag[32];
    (void)snprintf(flag, sizeof flag, "--%s", option->name);
    choices->given[number] = true;
    if (option->kind == TABLE)
        choices->table_path = text;
    else if (option->kind == WORKLOAD)
        choices->values.workload = option->choices[cli_parse_choice(flag, text, option->choices)];
    else if (option->kind == EXTENTS)
        parse_extents(text, &choices->values.extents);
    else
        memcpy((char *)&choices->values + option->offset,
               &(int64_t){parse_number(option, flag, text)}, sizeof(int64_t));
}

static bool comes_from_table(size_t offset)
{
    return offset == offsetof(case_shape, dtype) || offset == offsetof(case_shape, rows) ||
           offset == offsetof(case_shape, dim);
}

void settle_shape_choices(shape_choices *choices, const char *table_name)
{
    if (!choices->table_path && table_name)
        cli_usage_error("--name needs --table");
    if (!choices->table_path)
        return;
    for (int i = 0; i < SHAPE_OPTION_COUNT; i++)
        if (choices->given[i] &&
            (comes_from_table(options[i].offset) || options[i].kind == WORKLOAD))
            cli_usage_error("--%s cannot go with --table, which decides it", options[i].name);
    case_shape *values = &choices->values;
    cli_check(qrt_table_load(choices->table_path, table_name, &values->table));
    const qrt_table_info *info = qrt_table_describe(values->table);
    values->dtype = info->dtype;
    values->rows = info->rows;
    values->dim = info->dim;
}

static bool has_word(const char *words, const char *word)
{
    const size_t length = strlen(word);
    for (; *words; words = strchr(words, ' ') + 1)
        if (strncmp(words, word, length) == 0 && words[length] == ' ')
            return true;
    return false;
}

const char *unfollowed_option(const shape_choices *choices, const case_generator *generator)
{
    for (int i = 0; i < SHAPE_OPTION_COUNT; i++)
        if (choices->given[i] && !has_word(generator->options, options[i].name))
            return options[i].name;
    return NULL;
}

static bool same_shape(const case_shape *a, const case_shape *b)
{
    for (const struct shape_option *o = options; o < options + SHAPE_OPTION_COUNT; o++)
        if (memcmp((const char *)a + o->offset, (const char *)b + o->offset, o->size) != 0)
            return false;
    return true;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

case_shape *chosen_shapes(const shape_choices *choices, const case_generator *generator,
                          size_t *count)
{
    size_t most = 0;
    while (generator->shapes[most].dtype)
        most++;
    case_shape *shapes = cli_calloc(most, sizeof *shapes);
    *count = 0;
    for (const case_shape *own = generator->shapes; own->dtype; own++) {
        case_shape *shape = memcpy(&shapes[*count], own, sizeof *own);
        for (int i = 0; i < SHAPE_OPTION_COUNT; i++) {
            const size_t offset = options[i].offset;
            if (choices->given[i] || (choices->values.table && comes_from_table(offset)))
                memcpy((char *)shape + offset, (const char *)&choices->values + offset,
                       options[i].size);
        }
        bool wanted = same_text(own->workload, choices->values.workload) &&
                      registry_has(generator->op, NULL, (qrt_dtype)shape->dtype);
        for (size_t i = 0; i < *count; i++)
            wanted = wanted && !same_shape(&shapes[i], shape);
        *count += wanted;
    }
    return shapes;
}
