#include "qconform/run.h"

#include "qconform/check.h"

#include <inttypes.h>
#include <string.h>

#define FAILURES_SHOWN 3 /* For each op and dtype. */

static char replay[4096];

const char *conform_current_case(void)
{
    return replay;
}

/* The cases of one op and dtype. */
typedef struct row_run {
    const conform_plan *plan;
    const target_list *targets;
    FILE *report;
    const case_generator *generator;
    qrt_dtype dtype;
    conform_totals totals;
    int64_t bad_cases;
    case_rng digest;
} row_run;

static void set_replay(const row_run *row, int64_t number, const char *target_options)
{
    const conform_plan *plan = row->plan;
    (void)snprintf(replay, sizeof replay,
                   "%s %s --dtype %s %s --seed %" PRId64 " --case %" PRId64 "%s", plan->program,
                   row->generator->op, qrt_dtype_name(row->dtype), target_options, plan->seed,
                   number, plan->small ? " --small" : "");
}

static void print_case(const row_run *row, const op_case *c, const trial *t)
{
    char op[512] = "";
    if (c->op)
        qrt_op_format(c->op, op, sizeof op);
    (void)fprintf(row->report, "  case: %s\n  op: %s\n", c->description, op);
    trial_print_layouts(t, row->report);
    (void)fprintf(row->report, "  replay: %s\n", replay);
    (void)fflush(row->report);
}

static void fail(row_run *row, const op_case *c, const trial *t, const verdict *why)
{
    if (row->totals.failures++ >= FAILURES_SHOWN)
        return;
    (void)fprintf(row->report, "FAILED: %s\n", why->text);
    print_case(row, c, t);
}

static bool has_row(const row_run *row, const target *on)
{
    const char *op = row->generator->op;
    /* The inexact rows are CLBlast's, which is far too slow in a simulator. */
    return registry_has(op, on->backend, row->dtype) &&
           !(row->plan->small && registry_is_inexact(op, on->backend, row->dtype));
}

static void run_on_targets(row_run *row, int64_t number, const trial *t)
{
    for (size_t i = 0; i < row->targets->count; i++) {
        const target *on = &row->targets->targets[i];
        if (!has_row(row, on))
            continue;
        set_replay(row, number, on->options);
        if (row->plan->verbose) {
            (void)fprintf(row->report, "Running%s%s\n", t->status ? ", to be refused: " : "",
                          t->message.text);
            print_case(row, t->source, t);
        }
        verdict why;
        row->totals.runs++;
        if (!trial_run(t, on, &why))
            fail(row, t->source, t, &why);
    }
}

static void mix_text(case_rng *rng, const char *text)
{
    for (; *text; text++)
        rng_mix(rng, (unsigned char)*text);
}

static void run_case(row_run *row, int64_t number)
{
    case_source source = {.rng = {(uint64_t)row->plan->seed}, .small = row->plan->small};
    mix_text(&source.rng, row->generator->op);
    mix_text(&source.rng, qrt_dtype_name(row->dtype));
    rng_mix(&source.rng, (uint64_t)number);
    set_replay(row, number, "--device reference");

    op_case c = {0};
    trial t = {0};
    verdict why;
    const bool ready = row->generator->random(&source, row->dtype, &c) == QRT_OK
                           ? trial_prepare(&source.rng, row->targets->oracle, &c, &t, &why)
                           : differs(&why, "the op cannot be created: %s", qrt_last_error());
    if (ready)
        run_on_targets(row, number, &t);
    else
        fail(row, &c, &t, &why);
    row->bad_cases += c.bad_data;
    mix_text(&row->digest, t.message.text);
    if (row->plan->digests && t.elements)
        mix_elements(&row->digest, qrt_tensor_describe(t.output), t.elements);
    trial_release(&t);
    case_release(&c);
    replay[0] = '\0';
}

static void run_row(row_run *row)
{
    size_t targets = 0;
    for (size_t i = 0; i < row->targets->count; i++)
        targets += has_row(row, &row->targets->targets[i]);
    if (!targets)
        return;
    for (int64_t i = 0; i < row->plan->cases; i++)
        run_case(row, row->plan->first_case + i);
    (void)fprintf(row->report, "%-14s %-9s %6" PRId64 " %9" PRId64 " %8zu %9" PRId64 "\n",
                  row->generator->op, qrt_dtype_name(row->dtype), row->plan->cases, row->bad_cases,
                  targets, row->totals.failures);
    if (row->plan->digests)
        (void)fprintf(row->report, "digest: %s %s %016" PRIx64 "\n", row->generator->op,
                      qrt_dtype_name(row->dtype), draw_bits(&row->digest));
    (void)fflush(row->report);
}

/* Whether an earlier row differs from this one only in its backend. */
static bool seen_before(size_t index, const qrt_registry_row *row)
{
    qrt_registry_row earlier;
    for (size_t i = 0; i < index && qrt_registry_get(i, &earlier); i++)
        if (strcmp(earlier.op, row->op) == 0 && earlier.dtype == row->dtype)
            return true;
    return false;
}

conform_totals conform_run(const conform_plan *plan, const target_list *targets, FILE *report)
{
    (void)fprintf(report, "%-14s %-9s %6s %9s %8s %9s\n", "op", "dtype", "cases", "bad data",
                  "targets", "failures");
    conform_totals totals = {0};
    qrt_registry_row entry;
    for (size_t i = 0; qrt_registry_get(i, &entry); i++) {
        if ((plan->op && strcmp(plan->op, entry.op) != 0) ||
            (plan->dtype && plan->dtype != entry.dtype) || seen_before(i, &entry))
            continue;
        row_run row = {.plan = plan,
                       .targets = targets,
                       .report = report,
                       .generator = case_generator_find(entry.op),
                       .dtype = entry.dtype};
        if (row.generator) {
            run_row(&row);
        } else {
            (void)fprintf(report, "FAILED: %s has no case generator in tools/lib/cases\n",
                          entry.op);
            row.totals.failures++;
        }
        totals.runs += row.totals.runs;
        totals.failures += row.totals.failures;
    }
    return totals;
}
