/* libFuzzer harness for graphs and model files. A model must give the same on "cpu" as on the
 * oracle: as built, quantized, saved and loaded, or loaded from a file that was tampered with.
 * `tools/dev fuzz` runs it. */
#include "graphs.h"
#include "harness.h"

#include "common/cli.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_PORTS = 64, MAX_SIZES = 8 };

int __wrap_fsync(int descriptor);

/* Nothing here must outlast a power cut. */
int __wrap_fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}

static char path[] = "/tmp/qrt-fuzz-XXXXXX";

static void remove_file(void)
{
    unlink(path);
}

static bool is_small(const qrt_model *model)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const qrt_graph_info *info = qrt_graph_describe(graph);
    for (qrt_value value = 1; value <= info->node_count; value++)
        if (qrt_graph_node(graph, value)->form->count > MAX_ELEMENTS)
            return false;
    return info->input_count <= MAX_PORTS && info->output_count <= MAX_PORTS &&
           info->size_count <= MAX_SIZES;
}

static void take_batch(choices *c, const qrt_model *model, qrt_tensor **inputs)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const qrt_graph_info *info = qrt_graph_describe(graph);
    int64_t sizes[MAX_SIZES] = {0};
    for (size_t i = 0; i < info->size_count; i++)
        sizes[i] = take_bool(c) ? take_byte(c) % 12 : info->sizes[i].example;
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_tensor_info *form = qrt_graph_node(graph, info->inputs[i].value)->form;
        case_extents extents = {.rank = form->rank};
        const char role = info->inputs[i].name[0];
        if (qrt_graph_input_shape(graph, i, sizes, extents.sizes) != QRT_OK)
            inputs[i] = NULL;
        else if (role == 'i' || role == 'o')
            inputs[i] = take_indices(c, extents, role == 'i' ? 2 : sizes[1], role == 'o');
        else
            inputs[i] = take_tensor(c, form->dtype, extents, NULL);
    }
}

/* Two batches, so that the second meets the first one's plan and memory. */
static void compare(choices *c, const qrt_model *oracle, const qrt_model *model, const char *what)
{
    const qrt_graph_info *info = qrt_graph_describe(qrt_model_graph(model));
    qrt_session *sessions[2] = {0};
    bool ready = qrt_session_create(oracle, fuzz_stream(0), &sessions[0]) == QRT_OK &&
                 qrt_session_create(model, fuzz_stream(1 + take_bool(c)), &sessions[1]) == QRT_OK;
    for (int batch = 0; ready && batch < 2; batch++) {
        qrt_tensor *inputs[MAX_PORTS], *outputs[2][MAX_PORTS] = {0};
        take_batch(c, model, inputs);
        outcome results[2];
        for (int i = 0; i < 2; i++)
            results[i] = outcome_of(qrt_session_call(sessions[i], inputs, info->input_count,
                                                     outputs[i], info->output_count),
                                    NULL);
        for (size_t port = 0; port < info->output_count; port++) {
            for (int i = 0; i < 2; i++)
                results[i].output = keep_tensor(c, outputs[i][port]);
            expect_same(what, &results[1], &results[0]);
        }
    }
    qrt_session_release(sessions[1]);
    qrt_session_release(sessions[0]);
}

static void quantize(choices *c, qrt_model **model)
{
    qrt_tensor *batch[MAX_PORTS];
    take_batch(c, *model, batch);
    qrt_quantize_rule rule = {.size = sizeof rule};
    rule.precision = (qrt_precision)take_int32(c, QRT_PRECISION_DEFAULT, QRT_PRECISION_DYNAMIC);
    rule.equalize = (qrt_equalizing)take_int32(c, QRT_EQUALIZE_DEFAULT, QRT_EQUALIZE_ALWAYS);
    const qrt_quantize_rule *rules[] = {&rule};
    qrt_quantizer_params p = {.size = sizeof p, .rules = rules, .rule_count = take_bool(c)};
    p.table_bits = 8 >> take_byte(c) % 3;
    p.min_snr_db = take_bool(c) ? take_float(c, 40) : 0;
    qrt_model *quantized = NULL;
    if (qrt_quantize_model(*model, fuzz_stream(1), &p, batch, 1, &quantized) != QRT_OK)
        return;
    qrt_model_release(*model);
    *model = quantized;
    qrt_model *reference = NULL;
    if (take_bool(c) && qrt_model_reference(quantized, &reference) == QRT_OK)
        compare(c, reference, reference, "a reference model");
    qrt_model_release(reference);
}

static void save_and_load(choices *c, const qrt_model *model, bool tampers)
{
    static bool made;
    if (!made && (close(mkstemp(path)) != 0 || atexit(remove_file) != 0))
        abort();
    made = true;
    qrt_model *loaded = NULL;
    qrt_status status = qrt_model_save(model, path);
    if (status == QRT_OK && tampers)
        tamper_with(c, path);
    if (status == QRT_OK)
        status = qrt_model_load(path, &loaded);
    if (!tampers && status != QRT_OK && status != QRT_ERR_MEMORY)
        report_finding("saving and loading", qrt_last_error());
    if (loaded && is_small(loaded))
        compare(c, tampers ? loaded : model, loaded, "a loaded model");
    qrt_model_release(loaded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    choices c = {.at = data, .end = data + bytes};
    const bool quantizes = take_byte(&c) % 4 == 3;
    const int file = take_byte(&c) % 4;
    qrt_graph *graph = NULL;
    qrt_model *model = NULL;
    cli_check(qrt_graph_create(&graph));
    take_graph(&c, fuzz_stream(1), graph);
    const bool runs = qrt_model_create(graph, &model) == QRT_OK && is_small(model);
    qrt_graph_release(graph);
    if (runs && quantizes)
        quantize(&c, &model);
    if (runs && file < 2)
        compare(&c, model, model, "a model");
    else if (runs)
        save_and_load(&c, model, file == 3);
    qrt_model_release(model);
    choices_release(&c);
    return 0;
}
