/* qconform: checks that every device gives the oracle's bits. */
#include "cases/case.h"
#include "cases/names.h"
#include "common/cli.h"
#include "qconform/run.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: qconform [OP] [options]\n"
    "Runs seeded random cases of every op, or of OP, and compares each device with the oracle.\n"
    "\n"
    "  --device D    all (default), auto, reference, cpu or opencl:N. With all, cpu runs on each\n"
    "                ISA that this processor has, at several thread counts\n"
    "  --seed N      default 1\n"
    "  --cases N     cases for each op and dtype; default 50\n"
    "  --case N      only the case of that number\n"
    "  --dtype T     only the rows of that dtype\n"
    "  --isa NAME    for cpu: the kernels to use, as for QRT_ISA\n"
    "  --threads N   for cpu\n"
    "  --small       cases small enough for a simulator such as Oclgrind, and no inexact rows\n"
    "  --digests     print a digest of each row's results, to compare two machines\n"
    "  --verbose     print each case before it runs\n";

typedef struct command {
    conform_plan plan;
    const char *device, *isa;
    int threads;
    bool help;
} command;

static void take_option(int option, command *c)
{
    switch (option) {
    case 'd':
        c->device = optarg;
        break;
    case 's':
        c->plan.seed = cli_parse_int("--seed", optarg, 0, INT64_MAX);
        break;
    case 'n':
        c->plan.cases = cli_parse_int("--cases", optarg, 1, INT32_MAX);
        break;
    case 'c':
        c->plan.first_case = cli_parse_int("--case", optarg, 0, INT32_MAX);
        c->plan.cases = 1;
        break;
    case 'y':
        c->plan.dtype = parse_dtype("--dtype", optarg);
        break;
    case 'i':
        c->isa = optarg;
        break;
    case 't':
        c->threads = (int)cli_parse_int("--threads", optarg, 1, QRT_MAX_THREADS);
        break;
    default:
        c->plan.small |= option == 'm';
        c->plan.verbose |= option == 'v';
        c->plan.digests |= option == 'g';
        c->help |= option == 'h';
    }
}

static command parse_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},  {"seed", required_argument, NULL, 's'},
        {"cases", required_argument, NULL, 'n'},   {"case", required_argument, NULL, 'c'},
        {"dtype", required_argument, NULL, 'y'},   {"isa", required_argument, NULL, 'i'},
        {"threads", required_argument, NULL, 't'}, {"small", no_argument, NULL, 'm'},
        {"digests", no_argument, NULL, 'g'},       {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    command c = {.plan = {.program = argv[0], .seed = 1, .cases = 50}, .device = "all"};
    for (int option; (option = cli_next_option(argc, argv, ":h", options)) != -1;)
        take_option(option, &c);
    c.plan.op = parse_op(argc - optind, argv + optind);
    return c;
}

static void write_text(const char *text)
{
    (void)!write(STDERR_FILENO, text, strlen(text));
}

static void print_unfinished_case(void)
{
    if (!*conform_current_case())
        return;
    write_text("qconform: stopped inside a case\n  replay: ");
    write_text(conform_current_case());
    write_text("\n");
}

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
static struct sigaction earlier_actions[COUNT_OF(fatal_signals)];

/* On return the fault comes again, and meets the earlier handler: a sanitizer's, or none. */
static void on_fatal_signal(int signal)
{
    (void)signal;
    print_unfinished_case();
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &earlier_actions[i], NULL);
}

static void name_the_case_that_crashes(void)
{
    (void)atexit(print_unfinished_case);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_fatal_signal},
                  &earlier_actions[i]);
}

int main(int argc, char **argv)
{
    FILE *results = cli_start("qconform");
    const command c = parse_command(argc, argv);
    if (c.help) {
        (void)fputs(usage, results);
        return cli_finish(CLI_SUCCESS);
    }
    target_list targets = targets_open(c.device, c.isa, c.threads);
    name_the_case_that_crashes();
    for (size_t i = 0; i < targets.count; i++)
        (void)fprintf(results, "target: %s\n", targets.targets[i].options);
    const conform_totals totals = conform_run(&c.plan, &targets, results);
    targets_close(&targets);
    if (!totals.runs && !totals.failures)
        cli_fail("the registry has no row for that op, dtype and device");
    (void)fprintf(results, "%s: %" PRId64 " runs, %" PRId64 " failures, seed %" PRId64 "\n",
                  totals.failures ? "FAILED" : "ok", totals.runs, totals.failures, c.plan.seed);
    return cli_finish(totals.failures ? CLI_FAILURE : CLI_SUCCESS);
}
