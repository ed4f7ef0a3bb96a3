#include "graphs.h"

#include "calls.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Operands, a letter each, where a capital is optional:
 *   x an earlier value   y another, or a constant like x   c a constant for each channel of x
 *   w weights   b a bias   l a constant like the last axis   i indices   o offsets   t a table
 *   j a row of indices for each sample   - absent
 * Attributes are "name:type", and may be left out if they start with '?'. write_value() has the
 * types. */
static const struct {
    const char *ops, *operands, *attributes;
} kinds[] = {
    {"linear", "xwBY", "?relu:b"},
    {"conv2d", "xwBY", "?stride:p ?padding:p ?dilation:p ?groups:n ?relu:b"},
    {"batch_norm", "xccCC", "eps:f ?relu:b"},
    {"layer_norm", "xLL", "?axes:n ?eps:f"},
    {"scale_channels", "xc", "axis:n"},
    {"reshape expand", "x", "shape:S"},
    {"require", "x", "size:s"},
    {"permute", "x", "order:P"},
    {"slice", "x", "axis:a ?begin:s ?end:s ?step:n"},
    {"arange", "", "?begin:s end:s ?step:a"},
    {"embedding", "it", "?padding_idx:a"},
    {"embedding_bag", "io-t", "mode:m ?bounds:o"},
    {"embedding_bag", "ioYt", "mode:m ?padding_idx:L"},
    {"embedding_bag", "j--t", "mode:m"},
    {"embedding_bag", "j-Yt", "mode:m"},
    {"index_select take_along_axis", "xi", "axis:a"},
    {"topk", "x", "k:n ?axis:a ?largest:b"},
    {"argsort", "x", "?axis:a ?descending:b"},
    {"searchsorted bucketize", "xy", "?right:b"},
    {"add sub mul div pow maximum minimum prelu", "xy", "?relu:b"},
    {"bmm remainder floor_divide eq lt ge logical_and logical_or", "xy", ""},
    {"add_scalar rsub_scalar mul_scalar div_scalar pow_scalar leaky_relu", "x", "scalar:f ?relu:b"},
    {"relu relu6 sigmoid tanh gelu silu hardswish abs exp log1p sqrt copy", "x", ""},
    {"quantize dequantize cast relu sin cos", "x", ""},
    {"clamp", "x", "?min:f ?max:f"},
    {"where", "xyy", ""},
    {"cat stack", "xYYY", "?axis:a"},
    {"sum mean amax amin norm", "x", "?axes:L ?keepdim:b"},
    {"softmax cumsum", "x", "axis:a"},
    {"pad", "x", "before:R after:R ?value:f"},
    {"max_pool2d", "x", "kernel:p ?stride:p ?padding:p ?dilation:p ?ceil_mode:b"},
    {"avg_pool2d", "x", "kernel:p ?stride:p ?padding:p ?ceil_mode:b ?exclude_padding:b ?divisor:n"},
    {"adaptive_max_pool2d adaptive_avg_pool2d upsample_nearest2d", "x", "output_size:p"},
};

typedef struct builder {
    choices *c;
    qrt_stream *stream;
    qrt_graph *graph;
    qrt_value values[64]; /* Small enough to build on. */
    size_t count;
    qrt_tensor_info x; /* Of the node in hand. */
    int64_t outputs;   /* Of its weights. */
    char text[4096];
    size_t used;
} builder;

__attribute__((format(printf, 2, 3))) static void put(builder *b, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const int bytes = vsnprintf(b->text + b->used, sizeof b->text - b->used, format, values);
    va_end(values);
    b->used = (size_t)least_of((int64_t)b->used + bytes, sizeof b->text - 1);
}

static void write_size(builder *b, int depth)
{
    static const char *const words[] = {"batch", "n", "-1", "+", "-", "*", "//", "%", "min", "max"};
    const size_t choice = take_byte(b->c) % (depth < 3 ? 14 : 7);
    const char *word = choice < 4 ? NULL : words[choice - 4];
    if (choice < 7) {
        word ? put(b, "%s", word) : put(b, "%" PRId64, take_int(b->c, 0, 9));
        return;
    }
    put(b, "%s(", choice < 12 ? "" : word);
    write_size(b, depth + 1);
    put(b, " %s ", choice < 12 ? word : ",");
    write_size(b, depth + 1);
    put(b, ")");
}

static void write_value(builder *b, char type);

static void write_list(builder *b, char type, int count)
{
    put(b, "[");
    for (int i = 0; i < count; i++) {
        put(b, "%s", i ? ", " : "");
        write_value(b, type);
    }
    put(b, "]");
}

static void write_value(builder *b, char type)
{
    static const char *const modes[] = {"sum", "mean", "max"};
    static const char *const bounds[] = {"offsets", "offsets_with_end", "lengths"};
    choices *c = b->c;
    const int rank = b->x.rank;
    if (type == 'b')
        put(b, "%s", take_bool(c) ? "true" : "false");
    else if (type == 'n' || type == 'a')
        put(b, "%" PRId64, type == 'n' ? take_int(c, 1, 3) : take_int(c, -1, rank - 1));
    else if (type == 'f')
        put(b, "%.9g", take_float(c, 0.5F));
    else if (type == 'm' || type == 'o')
        put(b, "\"%s\"", type == 'm' ? TAKE_FROM(c, modes) : TAKE_FROM(c, bounds));
    else if (type == 'p')
        write_list(b, 'n', 2);
    else if (type == 'L' || type == 'S')
        write_list(b, type == 'L' ? 'a' : 's', 1 + take_byte(c) % 9);
    else if (type == 'R')
        write_list(b, 'a', rank);
    if (type == 's') {
        put(b, "\"");
        write_size(b, 0);
        put(b, "\"");
    }
    if (type == 'P') {
        const int turn = take_byte(c);
        put(b, "[");
        for (int i = 0; i < rank; i++)
            put(b, "%s%d", i ? ", " : "", ((turn & 8 ? rank - i : i) + turn) % rank);
        put(b, "]");
    }
}

static void write_attributes(builder *b, const char *list)
{
    b->used = 0;
    put(b, "{");
    for (const char *colon; (colon = strchr(list, ':')); list = colon + 2 + (colon[2] == ' ')) {
        if (*list == '?' && !take_bool(b->c))
            continue;
        list += *list == '?';
        put(b, "%s\"%.*s\": ", b->used > 1 ? ", " : "", (int)(colon - list), list);
        if (take_rarely(b->c))
            write_value(b, "bnafmpLSs"[take_byte(b->c) % 9]);
        else
            write_value(b, colon[1]);
    }
    put(b, "}");
}

static qrt_value remember(builder *b, qrt_value value)
{
    const qrt_node_info *node = qrt_graph_node(b->graph, value);
    if (node && node->form->count <= MAX_ELEMENTS && b->count < COUNT_OF(b->values))
        b->values[b->count++] = value;
    return value;
}

static qrt_value recall(builder *b)
{
    if (take_rarely(b->c) || !b->count)
        return take_byte(b->c);
    const size_t age = take_bool(b->c) ? take_byte(b->c) % b->count : 0;
    return b->values[b->count - 1 - age];
}

/* No two are the same. */
static const char *new_name(builder *b, char initial)
{
    char *name = keep_memory(b->c, 24);
    (void)snprintf(name, 24, "%c%zu", initial, qrt_graph_describe(b->graph)->node_count);
    return name;
}

static qrt_value add_input(builder *b, char initial, qrt_dtype dtype, const char *shape)
{
    if (take_rarely(b->c)) {
        b->used = 0;
        write_size(b, 0);
        shape = b->text;
    }
    qrt_value value = QRT_NO_VALUE;
    (void)qrt_graph_add_input(b->graph, new_name(b, initial), take_dtype(b->c, dtype), shape,
                              &value);
    return value;
}

static qrt_value add_constant(builder *b, qrt_dtype dtype, case_extents extents,
                              qrt_qparams qparams)
{
    qrt_value value = QRT_NO_VALUE;
    (void)qrt_graph_add_constant(b->graph, "constant", take_tensor(b->c, dtype, extents, &qparams),
                                 &value);
    return value;
}

static qrt_value add_weights(builder *b, bool conv)
{
    choices *c = b->c;
    const int64_t inputs = b->x.shape[conv || !b->x.rank ? 1 : b->x.rank - 1];
    b->outputs = take_bool(c) ? take_int(c, 1, 20) : inputs;
    const int64_t side = take_int(c, 1, 3);
    const case_extents extents = {conv ? 4 : 2,
                                  {b->outputs, take_rarely(c) ? 1 : inputs, side, side}};
    if ((b->x.dtype == QRT_FLOAT32) != take_rarely(c))
        return add_constant(b, QRT_FLOAT32, extents, (qrt_qparams){0});
    return add_constant(b, QRT_INT8, extents,
                        take_bool(c) ? take_channel_qparams(c, 0, b->outputs)
                                     : (qrt_qparams){.scale = 0.01F});
}

static qrt_value add_table(builder *b)
{
    static const qrt_dtype dtypes[] = {QRT_FLOAT32, QRT_UINT8, QRT_UINT4, QRT_UINT2};
    qrt_table *table = NULL;
    qrt_value value = QRT_NO_VALUE;
    const qrt_table_params p = {
        .size = sizeof p, .dtype = TAKE_FROM(b->c, dtypes), .rounding = QRT_ROUNDING_MINMAX};
    const case_extents extents = {2, {3, take_int(b->c, 1, 20)}};
    const qrt_status status =
        take_rarely(b->c)
            ? take_table(b->c, b->stream, p.dtype, &table)
            : qrt_table_quantize(b->stream, take_tensor(b->c, QRT_FLOAT32, extents, NULL), &p,
                                 &table);
    if (status == QRT_OK)
        (void)qrt_graph_add_table(b->graph, new_name(b, 't'), table, &value);
    qrt_table_release(table);
    return value;
}

static qrt_value add_operand(builder *b, char role, const char *op)
{
    choices *c = b->c;
    if (role == 'x' || (role == 'y' ? !take_bool(c) : take_rarely(c)))
        return recall(b);
    if (role == 'i' || role == 'o')
        return add_input(b, role, take_bool(c) ? QRT_INT32 : QRT_INT64,
                         role == 'i' ? "n" : "batch");
    if (role == 'j')
        return add_input(b, 'i', QRT_INT64, "batch, 3");
    if (role == 't')
        return add_table(b);
    if (role == 'w')
        return add_weights(b, op[0] == 'c');
    case_extents extents = {1, {role == 'b' ? b->outputs : b->x.shape[1]}};
    if (role != 'c' && role != 'b' && b->x.rank)
        extents.sizes[0] = b->x.shape[b->x.rank - 1];
    if (role != 'y')
        return add_constant(b, QRT_FLOAT32, extents, (qrt_qparams){0});
    if (take_bool(c)) {
        extents.rank = b->x.rank;
        memcpy(extents.sizes, b->x.shape, sizeof extents.sizes);
    }
    return remember(b, add_constant(b, b->x.dtype, extents, take_qparams(c, b->x.dtype)));
}

static void add_node(builder *b)
{
    static const qrt_dtype dtypes[] = {0,        0,           0,         QRT_UINT8,
                                       QRT_INT8, QRT_FLOAT32, QRT_INT64, QRT_BOOL};
    choices *c = b->c;
    const size_t kind = take_byte(c) % COUNT_OF(kinds);
    const char *name = kinds[kind].ops;
    for (int skipped = take_byte(c) % 16; skipped; skipped--)
        name = strchr(name, ' ') ? strchr(name, ' ') + 1 : kinds[kind].ops;
    char op[32];
    (void)snprintf(op, sizeof op, "%.*s", (int)strcspn(name, " "), name);

    qrt_value inputs[8] = {0};
    qrt_node_params p = {.size = sizeof p, .op = op, .inputs = inputs, .attributes = b->text};
    for (const char *role = kinds[kind].operands; *role; role++) {
        const bool absent = *role == '-' || (*role < 'a' && !take_bool(c));
        if (absent && strcmp(kinds[kind].ops, "cat stack") == 0)
            continue;
        inputs[p.input_count++] = absent ? QRT_NO_VALUE : add_operand(b, (char)(*role | ' '), op);
        if (*role == 'x' && qrt_graph_node(b->graph, inputs[0]))
            b->x = *qrt_graph_node(b->graph, inputs[0])->form;
    }
    write_attributes(b, kinds[kind].attributes);
    p.dtype = take_dtype(c, TAKE_FROM(c, dtypes));
    const qrt_qparams result = take_qparams(c, p.dtype);
    p.scale = result.scale;
    p.zero_point = result.zero_point;
    qrt_value value = QRT_NO_VALUE;
    if (qrt_graph_add_node(b->graph, &p, &value) == QRT_OK)
        remember(b, value);
}

void take_graph(choices *c, qrt_stream *stream, qrt_graph *graph)
{
    static const char *const shapes[] = {"batch, 8",    "batch, 4, 6, 6", "batch, 3, n, 5", "n",
                                         "batch, n, n", "2 * batch + 1",  "batch, 33",      ""};
    builder b = {.c = c, .stream = stream, .graph = graph};
    (void)qrt_graph_add_size(graph, "batch", take_int(c, 2, 4));
    (void)qrt_graph_add_size(graph, "n", take_int(c, 2, 9));
    remember(&b, add_input(&b, 'x', QRT_FLOAT32, "batch, 4, n, n"));
    remember(&b, add_input(&b, 'x', QRT_FLOAT32, TAKE_FROM(c, shapes)));
    for (int nodes = 1 + take_byte(c) % 16; nodes; nodes--) {
        /* The same choices again make a sibling, which the rewrites look for. */
        const int siblings = take_byte(c) % 8 - 5;
        const uint8_t *start = c->at;
        add_node(&b);
        for (int i = 0; i < siblings; i++) {
            c->at = start;
            add_node(&b);
        }
    }
    for (size_t i = 0, outputs = 1 + take_byte(c) % 6; i < outputs && i < b.count; i++)
        (void)qrt_graph_add_output(graph, &"yyyyyy"[i],
                                   take_bool(c) ? recall(&b) : b.values[b.count - 1 - i]);
}
