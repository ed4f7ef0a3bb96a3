/* qrt push: from a table file or a delta to Valkey or Redis. */
#include "commands.h"
#include "common/stores.h"
#include "progress.h"

#include <stdlib.h>
#include <string.h>

typedef struct report {
    FILE *results;
    progress bar;
    char *name; /* Of the table in progress, fit to print. */
    uint64_t done, found;
} report;

/* A table is in the store once the next has begun, or the push has returned. */
static void finish_table(report *r)
{
    if (!r->name)
        return;
    (void)fprintf(r->results, "%s: %s sent", r->name, cli_format_bytes(r->done - r->found).text);
    if (r->found)
        (void)fprintf(r->results, ", %s already there", cli_format_bytes(r->found).text);
    (void)fputc('\n', r->results);
    free(r->name);
}

static bool show_progress(void *user, const char *name, uint64_t done, uint64_t found,
                          uint64_t total)
{
    report *r = user;
    if (done == 0) {
        finish_table(r);
        r->name = cli_plain_text(name);
        r->bar = progress_start(r->name, total);
    } else {
        progress_advance(&r->bar, done - r->done);
    }
    r->done = done;
    r->found = found;
    return true;
}

void push_command(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"table", required_argument, NULL, 't'},
                                            {"name", required_argument, NULL, 'n'},
                                            {"deadline", required_argument, NULL, 'd'},
                                            {0}};
    report r = {.results = results};
    qrt_push_params params = {.size = sizeof params, .progress = show_progress, .user = &r};
    for (int option; (option = next_option(argc, argv, ":h", options, results)) != -1;)
        if (option == 't')
            params.table = optarg;
        else if (option == 'n')
            params.name = optarg;
        else
            params.deadline_seconds = (double)cli_parse_int("--deadline", optarg, 1, 86400);
    /* The arguments are not quoted, since any of them may be a URL with a password. */
    if (argc - optind != 2 || strstr(argv[optind], "://") || !strstr(argv[optind + 1], "://"))
        cli_usage_error("push takes a file, and then a URL such as redis://HOST:PORT");
    cli_check(IF_VALKEY(qrt_valkey_push(argv[optind], argv[optind + 1], &params)));
    finish_table(&r);
}
