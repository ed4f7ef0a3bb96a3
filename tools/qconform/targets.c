#include "qconform/targets.h"

#include "cases/random.h"
#include "common/cli.h"

#include <stdlib.h>
#include <string.h>

static const char *const isas[] = {"scalar",      "avx2", "avx2-zen", "avx-vnni",
                                   "avx512-vnni", "neon", "neon-dot", "neon-i8mm"};
static const int thread_counts[] = {7, 2, 1};

static void add_target(target_list *list, qrt_context *context, const char *device, const char *isa,
                       int threads)
{
    target *t = &list->targets[list->count++];
    *t = (target){.context = qrt_context_retain(context), .device = device, .threads = threads};
    t->stream = cli_open_stream(context, device);
    const qrt_device_info *info = NULL;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++) {
        const bool own = strcmp(info->name, device) == 0;
        if (own)
            t->backend = info->backend;
        if (strcmp(info->backend, "opencl") == 0 && (own || !t->memory_device))
            t->memory_device = info->name;
    }
    char threads_option[32] = "";
    if (threads)
        (void)snprintf(threads_option, sizeof threads_option, " --threads %d", threads);
    (void)snprintf(t->options, sizeof t->options, "--device %s%s%s%s", device, isa ? " --isa " : "",
                   isa ? isa : "", threads_option);
}

static void add_cpu_targets(target_list *list, const char *only_isa, int only_threads)
{
    for (size_t i = 0; i < (only_isa ? 1 : COUNT_OF(isas)); i++) {
        const char *isa = only_isa ? only_isa : isas[i];
        qrt_context *context = NULL;
        const qrt_status status =
            qrt_context_create(QRT_PARAMS(qrt_context_params, .isa = isa), &context);
        if (status == QRT_ERR_UNSUPPORTED)
            continue;
        cli_check(status);
        /* The scalar kernels are the oracle's own: slow, and only their split can go wrong. */
        const bool once = only_threads || strcmp(isa, "scalar") == 0;
        for (size_t j = 0; j < (once ? 1 : COUNT_OF(thread_counts)); j++)
            add_target(list, context, "cpu", isa, only_threads ? only_threads : thread_counts[j]);
        qrt_context_release(context);
    }
}

target_list targets_open(const char *device, const char *isa, int threads)
{
    qrt_context *context = NULL;
    cli_check(qrt_context_create(QRT_PARAMS(qrt_context_params, .isa = isa), &context));
    const size_t devices = qrt_device_count(context);
    target_list list = {
        .targets = cli_calloc(devices + COUNT_OF(isas) * COUNT_OF(thread_counts), sizeof(target))};
    cli_check(qrt_stream_create(context, "reference", &list.oracle));
    const bool all = strcmp(device, "all") == 0;
    if (!all)
        add_target(&list, context, device, isa, threads);
    for (size_t i = 0; all && i < devices; i++) {
        const char *name = qrt_device_describe(context, i)->name;
        if (strcmp(name, "cpu") == 0)
            add_cpu_targets(&list, isa, threads);
        else
            add_target(&list, context, name, NULL, 0);
    }
    qrt_context_release(context);
    return list;
}

void targets_close(target_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        qrt_stream_release(list->targets[i].stream);
        qrt_context_release(list->targets[i].context);
    }
    qrt_stream_release(list->oracle);
    free(list->targets);
}
