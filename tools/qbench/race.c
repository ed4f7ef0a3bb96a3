#include "qbench/race.h"

#include "common/cli.h"
#include "qbench/call.h"
#include "qbench/samples.h"

#include <stdlib.h>

#define ROUNDS 8
/* Of a call this short, the first in each turn mostly wakes threads and fills caches. */
#define WARM_UP_BELOW_SECONDS 5e-3

typedef struct lane {
    call k;
    samples times; /* Not started if it is out of the race. */
    double latest;
} lane;

static void tune(const runner *r)
{
    if (r->tunable)
        cli_check(qrt_tunable_set(r->b->context, r->device, r->tunable, r->value));
}

static bool qualifies(runner *r, call *k, const qrt_tensor *expected)
{
    const benchmark *b = k->b = r->b;
    k->stream = cli_open_stream(b->context, r->device);
    r->stream = qrt_stream_retain(k->stream);
    cli_check(qrt_stream_set_threads(k->stream, r->threads));
    tune(r);
    if (call_bind(k, expected, r->memory) != QRT_OK || call_run(k) != QRT_OK) {
        cli_note("%s, %s: %s", b->generator->op, b->c.description, qrt_last_error());
        return false;
    }
    verdict why;
    if (!call_is_correct(k, expected, &why))
        cli_fail("%s, %s: %s differs from %s: %s", b->generator->op, b->c.description, r->device,
                 b->checker, why.text);
    return true;
}

static void take_turn(const runner *r, lane *l, double seconds, int64_t calls)
{
    tune(r);
    if (l->latest < WARM_UP_BELOW_SECONDS)
        call_time(&l->k);
    const double deadline = cli_seconds() + seconds;
    for (int64_t made = 0; made < calls && (!made || cli_seconds() < deadline); made++)
        samples_add(&l->times, l->latest = call_time(&l->k));
}

/* All are checked before any is timed, since timing draws new inputs. */
static void open_lanes(runner *runners, lane *lanes, size_t count)
{
    qrt_tensor *expected = NULL;
    const benchmark *expected_of = NULL;
    for (size_t i = 0; i < count; i++) {
        runner *r = &runners[i];
        if (!r->device)
            continue;
        if (!expected || r->b != expected_of) {
            qrt_tensor_release(expected);
            expected = expected_output(expected_of = r->b);
        }
        if (qualifies(r, &lanes[i].k, expected)) {
            lanes[i].times = samples_start(0, 0);
            lanes[i].latest = call_time_same_inputs(&lanes[i].k);
        }
    }
    qrt_tensor_release(expected);
}

void race(runner *runners, size_t count, double seconds)
{
    lane *lanes = cli_calloc(count, sizeof *lanes);
    open_lanes(runners, lanes, count);
    const int64_t repeats = runners->b->command->repeats;
    for (int64_t round = 0; round < (repeats ? repeats : ROUNDS); round++)
        for (size_t turn = 0; turn < count; turn++) {
            /* Back and forth, since a turn inherits its caches from the one before. */
            const size_t i = round % 2 ? count - 1 - turn : turn;
            if (lanes[i].times.seconds)
                take_turn(&runners[i], &lanes[i], seconds / ROUNDS,
                          repeats ? 1 : MAX_SAMPLES / ROUNDS);
        }
    for (size_t i = 0; i < count; i++) {
        qrt_placement placement;
        if (lanes[i].times.seconds) {
            runners[i].seconds = samples_finish(&lanes[i].times);
            cli_check(qrt_stream_placement(runners[i].stream, &placement));
            runners[i].ran_on = placement.device;
        }
        if (lanes[i].k.b)
            call_release(&lanes[i].k);
    }
    free(lanes);
}

void release_runners(runner *runners, size_t count)
{
    for (size_t i = 0; i < count; i++)
        qrt_stream_release(runners[i].stream);
    free(runners);
}
