#include "commands.h"
#include "common/grid.h"

#include <qrt/context.h>

void devices_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    next_option(argc, argv, ":h", options, results);
    if (optind < argc)
        cli_usage_error("devices takes no argument, but got '%s'", argv[optind]);

    qrt_context *context = NULL;
    cli_check(qrt_context_create(NULL, &context));
    grid g = grid_start(
        "llrrll", (const char *[]){"device", "kind", "units", "memory", "hardware", "driver"});
    for (size_t i = 0; i < qrt_device_count(context); i++) {
        const qrt_device_info *device = qrt_device_describe(context, i);
        grid_add(&g, "%s", device->name);
        grid_add(&g, "%s", device->kind == QRT_DEVICE_GPU ? "GPU" : "CPU");
        grid_add(&g, "%d", device->compute_units);
        grid_add(&g, "%s", cli_format_bytes(device->memory_bytes).text);
        grid_add(&g, "%s", device->hardware);
        grid_add(&g, "%s", device->driver);
    }
    grid_finish(&g, results);
    const char *skipped = qrt_skipped_devices(context);
    if (*skipped)
        (void)fprintf(results, "\n%s", skipped);
    qrt_context_release(context);
}
