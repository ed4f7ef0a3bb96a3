/* A sweep as a table and as JSON. */
#include "qbench/report.h"
#include "qbench/sweep.h"

void print_sweep(FILE *out, const sweep *s)
{
    (void)fprintf(out, "\n%s, up to %s\n  %-16s %8s", s->op, s->description, "size", s->unit);
    for (size_t i = 0; i <= s->device_count; i++)
        (void)fprintf(out, " %9s", s->devices[i]);
    (void)fprintf(out, "  %-10s %s\n", "auto chose", "over the best");
    const crossover *next = s->crossovers;
    for (const sweep_point *p = s->points; p < s->points + s->point_count; p++) {
        if (p > s->points && p->best != p[-1].best) {
            (void)fprintf(out, "  -- crossover from %s to %s, near %s %s\n", s->devices[next->from],
                          s->devices[next->to], count_text(next->items).text, s->unit);
            next++;
        }
        (void)fprintf(out, "  %-16s %8s", p->size.text, count_text((double)p->items).text);
        for (size_t i = 0; i <= s->device_count; i++)
            (void)fprintf(out, " %9s", duration_text(p->seconds[i]).text);
        (void)fprintf(out, "  %-10s %+12.1f%%\n", p->auto_chose, 100 * (p->auto_over_best - 1));
    }
    if (!s->crossover_count)
        (void)fprintf(out, "  No crossover: %s is the fastest throughout.\n",
                      s->devices[s->points->best]);
    (void)fprintf(out,
                  "  auto is at worst %+.1f%% over the best, at %s. At the smallest size auto adds "
                  "%.0f ns.\n",
                  100 * (s->worst->auto_over_best - 1), s->worst->size.text,
                  s->auto_adds_seconds * 1e9);
    (void)fprintf(out, "  It chose the fastest device at %zu of %zu sizes.\n", s->best_choices,
                  s->point_count);
    (void)fflush(out);
}

static json_t *point_json(const sweep *s, const sweep_point *p)
{
    json_t *seconds = json_object();
    for (size_t i = 0; i <= s->device_count; i++)
        json_object_set_new(seconds, s->devices[i], json_measured(p->seconds[i]));
    return json_made(json_pack("{ss sI sI so ss ss sf}", "size", p->size.text, "items",
                               (json_int_t)p->items, "bytes", (json_int_t)p->bytes, "seconds",
                               seconds, "best", s->devices[p->best], "auto_chose", p->auto_chose,
                               "auto_over_best", p->auto_over_best));
}

static json_t *sweep_json(const sweep *s)
{
    json_t *points = json_array(), *crossovers = json_array();
    for (size_t i = 0; i < s->point_count; i++)
        json_array_append_new(points, point_json(s, &s->points[i]));
    for (const crossover *x = s->crossovers; x < s->crossovers + s->crossover_count; x++)
        json_array_append_new(crossovers,
                              json_made(json_pack("{ss ss sf}", "from", s->devices[x->from], "to",
                                                  s->devices[x->to], "items", x->items)));
    return json_made(json_pack("{ss ss ss so so sf sf}", "op", s->op, "largest_case",
                               s->description, "unit", s->unit, "points", points, "crossovers",
                               crossovers, "worst_auto_over_best", s->worst->auto_over_best,
                               "auto_adds_seconds", s->auto_adds_seconds));
}

void print_sweeps_json(FILE *out, qrt_context *context, const command *c, const sweep *sweeps,
                       size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, sweep_json(&sweeps[i]));
    print_json(out, json_document(context, c, "sweeps", list));
}
