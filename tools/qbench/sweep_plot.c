/* Sweeps as an SVG: a panel for each, with time against size on logarithmic axes. */
#include "qbench/report.h"
#include "qbench/sweep.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 820,
    LEFT = 76,
    RIGHT = WIDTH - 30,
    LINE = 20,       /* Of text. */
    ABOVE_AXES = 56, /* A panel's titles. */
    AXES_HEIGHT = 250,
    PANEL_HEIGHT = ABOVE_AXES + AXES_HEIGHT + 58,
};

static const char *colour_of(size_t device)
{
    /* Okabe and Ito's, which stay apart for colour-blind readers. */
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73",
                                          "#cc79a7", "#e69f00", "#56b4e9"};
    return colours[device % COUNT_OF(colours)];
}

/* `style` holds further attributes. */
__attribute__((format(printf, 5, 6))) static void
put_text(FILE *out, double x, double y, const char *style, const char *format, ...)
{
    char text[640];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    char *plain = cli_plain_text(text);
    (void)fprintf(out, "<text x='%.1f' y='%.1f' %s>", x, y, style);
    for (const char *c = plain; *c; c++)
        (void)fprintf(out, strchr("<>&", *c) ? "&#%d;" : "%c", *c);
    (void)fputs("</text>\n", out);
    free(plain);
}

static void put_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour,
                     const char *style)
{
    (void)fprintf(out, "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' %s/>\n", x1, y1,
                  x2, y2, colour, style);
}

static void put_auto_mark(FILE *out, double x, double y)
{
    (void)fprintf(
        out, "<circle cx='%.1f' cy='%.1f' r='5' fill='none' stroke='#222' stroke-width='1.5'/>\n",
        x, y);
}

/* Maps whole powers of ten to the ends of a stretch of the picture. */
typedef struct axis {
    int least, most;
    double from, to;
} axis;

static axis axis_over(double least, double most, double from, double to)
{
    const int low = (int)floor(log10(least)), high = (int)ceil(log10(most));
    return (axis){low, high > low ? high : low + 1, from, to};
}

static double along(axis a, double value)
{
    return a.from + (a.to - a.from) * (log10(value) - a.least) / (a.most - a.least);
}

static axis time_axis(const sweep *s, double top)
{
    double least = INFINITY, most = 0;
    for (const sweep_point *p = s->points; p < s->points + s->point_count; p++)
        for (size_t i = 0; i <= s->device_count; i++) {
            least = p->seconds[i] ? fmin(least, p->seconds[i]) : least;
            most = fmax(most, p->seconds[i]);
        }
    return axis_over(least, most, top + AXES_HEIGHT, top);
}

static void put_grid(FILE *out, const sweep *s, axis x, axis y)
{
    for (int power = x.least; power <= x.most; power++) {
        static const char *const prefixes[] = {"", " k", " M", " G", " T"};
        const double at = along(x, pow(10, power));
        put_line(out, at, y.from, at, y.to, "#e2e2e2", "");
        put_text(out, at, y.from + 17, "text-anchor='middle'", "%.0f%s", pow(10, power % 3),
                 prefixes[power / 3]);
    }
    for (int power = y.least; power <= y.most; power++) {
        static const char *const units[] = {"ns", "us", "ms", "s", "ks"};
        const double at = along(y, pow(10, power));
        put_line(out, x.from, at, x.to, at, "#e2e2e2", "");
        put_text(out, x.from - 8, at + 4, "text-anchor='end'", "%.0f %s", pow(10, (power + 9) % 3),
                 units[(power + 9) / 3]);
    }
    put_text(out, (x.from + x.to) / 2, y.from + 37, "text-anchor='middle'", "%s in a call",
             s->unit);
}

static void put_curves(FILE *out, const sweep *s, axis x, axis y)
{
    const sweep_point *const end = s->points + s->point_count;
    for (size_t i = 0; i < s->device_count; i++) {
        (void)fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='2' points='",
                      colour_of(i));
        for (const sweep_point *p = s->points; p < end && p->seconds[i]; p++)
            (void)fprintf(out, "%.1f,%.1f ", along(x, (double)p->items), along(y, p->seconds[i]));
        (void)fputs("'/>\n", out);
    }
    for (const sweep_point *p = s->points; p < end; p++)
        put_auto_mark(out, along(x, (double)p->items), along(y, p->seconds[s->device_count]));
}

static void put_crossovers(FILE *out, const sweep *s, axis x, axis y)
{
    for (size_t i = 0; i < s->crossover_count; i++) {
        const crossover *c = &s->crossovers[i];
        const double at = along(x, c->items);
        const bool leftwards = at > (x.from + x.to) / 2;
        put_line(out, at, y.from, at, y.to, "#222", "stroke-dasharray='5 4'");
        put_text(out, at + (leftwards ? -7 : 7), y.to + 16 * (double)(i % 8 + 1),
                 leftwards ? "text-anchor='end'" : "", "crossover to %s near %s %s",
                 s->devices[c->to], count_text(c->items).text, s->unit);
    }
}

static void put_panel(FILE *out, const sweep *s, double top)
{
    put_text(out, LEFT, top + 22, "font-size='13'", "%s, up to %s", s->op, s->description);
    put_text(out, LEFT, top + 42, "fill='#555'",
             "Median time of a call. auto is at worst %+.1f%% over the best.%s",
             100 * (s->worst->auto_over_best - 1),
             s->crossover_count ? "" : " There is no crossover.");
    const axis x = axis_over((double)s->points[0].items,
                             (double)s->points[s->point_count - 1].items, LEFT, RIGHT);
    const axis y = time_axis(s, top + ABOVE_AXES);
    put_grid(out, s, x, y);
    put_crossovers(out, s, x, y);
    put_curves(out, s, x, y);
}

static void put_legend(FILE *out, qrt_context *context, const command *c, const sweep *s)
{
    const qrt_device_info *info = NULL;
    size_t row = 0, profiles = 0;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++) {
        if (strcmp(info->name, s->devices[row]) != 0)
            continue;
        const double y = LINE * (double)(row + 1);
        put_line(out, LEFT, y, LEFT + 24, y, colour_of(row), "stroke-width='2'");
        if (row++)
            put_text(out, LEFT + 32, y + 4, "", "%s: %s, %s", info->name, info->hardware,
                     info->driver);
        else
            put_text(out, LEFT + 32, y + 4, "", "%s: %s, %s, threads: %d", info->name,
                     info->hardware, info->driver, qrt_context_threads(context));
        profiles += qrt_device_profile(context, i) != NULL;
    }
    const double y = LINE * (double)(row + 1);
    put_auto_mark(out, LEFT + 12, y);
    put_text(out, LEFT + 32, y + 4, "",
             "auto, with saved profiles for %zu of %zu devices. %s are on %s.", profiles, row,
             resident_operands(c), c->resident_output && row > 1 ? s->devices[1] : "the host");
}

void plot_sweeps(FILE *out, qrt_context *context, const command *c, const sweep *sweeps,
                 size_t count)
{
    const size_t legend = LINE * (sweeps->device_count + 2), height = legend + count * PANEL_HEIGHT;
    (void)fprintf(out,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d "
                  "%zu' font-family='sans-serif' font-size='12' fill='#222'>\n"
                  "<title>qbench --sweep</title>\n<rect width='%d' height='%zu' fill='#fff'/>\n",
                  WIDTH, height, WIDTH, height, WIDTH, height);
    put_legend(out, context, c, sweeps);
    for (size_t i = 0; i < count; i++)
        put_panel(out, &sweeps[i], (double)(legend + i * PANEL_HEIGHT));
    (void)fputs("</svg>\n", out);
}
