#include "qbench/command.h"

#include "cases/names.h"
#include "common/cli.h"
#include "qbench/samples.h"

#include <string.h>
#include <unistd.h>

const char usage[] =
    "Usage: qbench [OP] [options]\n"
    "       qbench MODEL [options]\n"
    "       qbench --calibrate [OP] [options]\n"
    "       qbench --sweep [OP] [--svg FILE] [options]\n"
    "Checks every op, or OP, against the oracle and times it beside the memory system's limits.\n"
    "With a model file, times it as a whole and node by node.\n"
    "\n"
    "  --calibrate        tune the kernels, and save the times that auto goes by\n"
    "  --sweep            compare auto with each device across sizes\n"
    "  --svg FILE         plot the sweep\n"
    "  --trace FILE       write a timeline for Perfetto or chrome://tracing\n"
    "  --device D         auto (default), all, reference, cpu or opencl:N\n"
    "  --threads N        for cpu\n"
    "  --isa NAME         for cpu: the kernels to use, as for QRT_ISA\n"
    "  --resident         keep inputs and outputs on the OpenCL device\n"
    "  --resident-output  keep only the outputs there\n"
    "  --time MS          for each case on each device; default 150, or 5 to calibrate\n"
    "  --repeats N        a fixed number of timed calls instead\n"
    "  --seed N           default 1\n"
    "  --no-limits        leave out the limits\n"
    "  --check-on-cpu     check against cpu, for cases on which the oracle would take minutes\n"
    "  --json\n"
    "\n"
    "For a model:\n"
    "  --batch N  --size NAME=N     in place of the sizes that it was made with\n"
    "  --input NAME=FILE.npy        in place of generated values\n"
    "  --clients N                  threads that call it at once; default 1\n"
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
    {"device", required_argument, NULL, 'd'},  {"threads", required_argument, NULL, 't'},
    {"isa", required_argument, NULL, 'i'},     {"resident", no_argument, NULL, 'r'},
    {"time", required_argument, NULL, 'm'},    {"repeats", required_argument, NULL, 'n'},
    {"seed", required_argument, NULL, 's'},    {"no-limits", no_argument, NULL, 'l'},
    {"json", no_argument, NULL, 'j'},          {"name", required_argument, NULL, 'a'},
    {"help", no_argument, NULL, 'h'},          {"calibrate", no_argument, NULL, 'C'},
    {"sweep", no_argument, NULL, 'S'},         {"svg", required_argument, NULL, 'V'},
    {"trace", required_argument, NULL, 'T'},   {"resident-output", no_argument, NULL, 'R'},
    {"size", required_argument, NULL, 'Z'},    {"input", required_argument, NULL, 'I'},
    {"clients", required_argument, NULL, 'N'}, {"check-on-cpu", no_argument, NULL, 'K'},
};

static void settle_mode(command *c)
{
    if (c->calibrate && c->sweep)
        cli_usage_error("--calibrate cannot go with --sweep; run one after the other");
    if (c->svg && !c->sweep)
        cli_usage_error("--svg needs --sweep");
    if (c->trace_path && (c->calibrate || c->sweep))
        cli_usage_error("--trace cannot go with --%s", c->sweep ? "sweep" : "calibrate");
    if (c->resident_output && c->calibrate)
        cli_usage_error("--calibrate places the operands itself; leave out --resident%s",
                        c->resident ? "" : "-output");
    if ((c->calibrate || c->sweep) && strcmp(c->device, "reference") == 0)
        cli_usage_error("--device is 'reference', which auto never chooses");
    if (!c->seconds)
        c->seconds = c->calibrate ? 0.005 : 0.15;
}

/* A mistyped op gets the list of ops, and a mistyped path the reason that it cannot be opened. */
static bool names_model(const char *word)
{
    return !case_generator_find(word) && (strpbrk(word, "./") || access(word, F_OK) == 0);
}

static void settle_model(command *c, const char *path, const char *table_name)
{
    const char *other = unfollowed_option(&c->shape, &(case_generator){.options = "batch "});
    other = c->calibrate         ? "calibrate"
            : c->sweep           ? "sweep"
            : c->resident_output ? "resident"
                                 : other;
    if (other || table_name)
        cli_usage_error("--%s does not apply to a model", other ? other : "name");
    c->model = path;
    c->inputs.batch = c->shape.values.batch;
}

command parse_command(int argc, char **argv)
{
    struct option options[COUNT_OF(run_options) + SHAPE_OPTION_COUNT + 1] = {0};
    memcpy(options, run_options, sizeof run_options);
    list_shape_options(options + COUNT_OF(run_options), FIRST_SHAPE_OPTION);

    command c = {.device = "auto", .seed = 1};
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
            c.repeats = cli_parse_int("--repeats", optarg, 1, MAX_SAMPLES);
        else if (option == 's')
            c.seed = cli_parse_int("--seed", optarg, 0, INT64_MAX);
        else if (option == 'V')
            c.svg = optarg;
        else if (option == 'T')
            c.trace_path = optarg;
        else if (option == 'N')
            c.clients = (int)cli_parse_int("--clients", optarg, 1, QRT_MAX_THREADS);
        else if (option == 'Z' || option == 'I')
            text_list_add(option == 'Z' ? &c.inputs.sizes : &c.inputs.files, optarg);
        c.calibrate |= option == 'C';
        c.sweep |= option == 'S';
        c.resident |= option == 'r';
        c.resident_output |= option == 'r' || option == 'R';
        c.no_limits |= option == 'l';
        c.checks_on_cpu |= option == 'K';
        c.json |= option == 'j';
        c.help |= option == 'h';
    }
    if (c.help)
        return c;
    settle_mode(&c);
    if (argc - optind == 1 && names_model(argv[optind])) {
        settle_model(&c, argv[optind], table_name);
        return c;
    }
    if (c.clients || c.inputs.sizes.count || c.inputs.files.count)
        cli_usage_error("--clients, --size and --input need one MODEL");
    c.op = parse_op(argc - optind, argv + optind);
    const char *unfollowed = c.op ? unfollowed_option(&c.shape, case_generator_find(c.op)) : NULL;
    if (unfollowed)
        cli_usage_error("--%s does not apply to %s", unfollowed, c.op);
    settle_shape_choices(&c.shape, table_name);
    return c;
}

bool is_chosen(const command *c, const case_generator *generator)
{
    return c->op ? strcmp(c->op, generator->op) == 0 : !unfollowed_option(&c->shape, generator);
}

bool is_compared(const command *c, const char *device)
{
    return strcmp(device, "cpu") == 0 || strcmp(device, c->device) == 0 ||
           strcmp(c->device, "auto") == 0 || strcmp(c->device, "all") == 0;
}

const char *resident_operands(const command *c)
{
    return c->resident_output && !c->resident ? "Outputs" : "Inputs and outputs";
}
