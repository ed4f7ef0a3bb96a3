#include "qbench/command.h"

#include "cases/names.h"
#include "common/cli.h"
#include "qbench/samples.h"

#include <string.h>

const char usage[] =
    "Usage: qbench [OP] [options]\n"
    "Checks every op, or OP, against the oracle and times it beside the memory system's limits.\n"
    "\n"
    "  --device D         auto (default), all, reference, cpu or opencl:N\n"
    "  --threads N        for cpu\n"
    "  --isa NAME         for cpu: scalar, avx2 or avx2-zen\n"
    "  --resident         keep inputs and outputs on the OpenCL device\n"
    "  --time MS          for each case on each device; default 150\n"
    "  --repeats N        a fixed number of timed calls instead\n"
    "  --seed N           default 1\n"
    "  --no-limits        leave out the limits\n"
    "  --json\n"
    "\n"
    "Each shape option replaces that value in the op's default cases.\n"
    "  --dtype T | --bits 8|4|2\n"
    "Lookups and packing:\n"
    "  --rows N  --dim N  --method minmax|mse\n"
    "  --table FILE [--name NAME]   a table from 'qrt quantize'\n"
    "  --workload fbgemm|mlperf     with mlperf, --rows caps each table; default 2000000\n"
    "  --tables N  --batch N  --bag N  --ragged  --weighted  --mode sum|mean|max\n"
    "  --distribution uniform|zipf  --index-dtype T  --out-dtype T\n"
    "Batch norm and conversions:\n"
    "  --outputs N  --kernel N  --stride N  --groups N\n"
    "  --shape 32x64x56x56  --layout first|last  --per-channel  --out-dtype T\n";

enum { FIRST_SHAPE_OPTION = 256 };

static const struct option run_options[] = {
    {"device", required_argument, NULL, 'd'}, {"threads", required_argument, NULL, 't'},
    {"isa", required_argument, NULL, 'i'},    {"resident", no_argument, NULL, 'r'},
    {"time", required_argument, NULL, 'm'},   {"repeats", required_argument, NULL, 'n'},
    {"seed", required_argument, NULL, 's'},   {"no-limits", no_argument, NULL, 'l'},
    {"json", no_argument, NULL, 'j'},         {"name", required_argument, NULL, 'a'},
    {"help", no_argument, NULL, 'h'},
};

command parse_command(int argc, char **argv)
{
    struct option options[COUNT_OF(run_options) + SHAPE_OPTION_COUNT + 1] = {0};
    memcpy(options, run_options, sizeof run_options);
    list_shape_options(options + COUNT_OF(run_options), FIRST_SHAPE_OPTION);

    command c = {.device = "auto", .seed = 1, .seconds = 0.15};
    const char *table_name = NULL;
    for (int option; (option = cli_next_option(argc, argv, ":h", options)) != -1;) {
        if (option >= FIRST_SHAPE_OPTION)
            choose_shape(&c.shape, option - FIRST_SHAPE_OPTION, optarg);
        else if (option == 'd')
            c.device = optarg;
        else if (option == 'i')
            c.isa = optarg;
        else if (option == 'a')
            table_name = optarg;
        else if (option == 't')
            c.threads = (int)cli_parse_int("--threads", optarg, 1, QRT_MAX_THREADS);
        else if (option == 'm')
            c.seconds = 1e-3 * (double)cli_parse_int("--time", optarg, 1, 3600000);
        else if (option == 'n')
            c.repeats = cli_parse_int("--repeats", optarg, 1, MOST_SAMPLES);
        else if (option == 's')
            c.seed = cli_parse_int("--seed", optarg, 0, INT64_MAX);
        c.resident |= option == 'r';
        c.no_limits |= option == 'l';
        c.json |= option == 'j';
        c.help |= option == 'h';
    }
    if (c.help)
        return c;
    c.op = parse_op(argc - optind, argv + optind);
    const char *unfollowed = c.op ? unfollowed_option(&c.shape, case_generator_find(c.op)) : NULL;
    if (unfollowed)
        cli_usage_error("--%s does not apply to %s", unfollowed, c.op);
    settle_shape_choices(&c.shape, table_name);
    return c;
}
