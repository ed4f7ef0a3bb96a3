/* When a table group is spread, and how its plan follows the devices' room and health. */
#include "core/handover.h"
#include "runtime/health.h"
#include "runtime/registry.h"
#include "runtime/spread/spread.h"
#include "runtime/spread/table_plan.h"

#include <math.h>

/* The batch by which devices are judged. */
#define LARGE_BATCH 4096
#define LARGE_BAG 20
/* No GPU launches and copies faster. */
#define MIN_SECONDS 20e-6

/* Kept among the op's prepared states, under no device. */
typedef struct planner {
    qrt_cached base;
    atomic_bool must_spread;
    qrt_handover handover; /* Keeps `current` alive between reading and retaining it. */
    qrt_spread *current;
    /* Held while planning and uploading, and guards the rest. Requests never wait for it. */
    pthread_mutex_t planning;
    uint64_t members, room; /* The GPUs that `current` was planned for, and their total room. */
    bool is_stale, knows_lookups;
    double lookups[];
} planner;

static void destroy(qrt_cached *cached)
{
    planner *p = (planner *)cached;
    qrt_spread_release(p->current);
    pthread_mutex_destroy(&p->planning);
    free(p);
}

static planner *planner_of(const qrt_op *op)
{
    return (planner *)qrt_cache_find(&op->prepared, NULL);
}

/* Threads that race here each add one, and all go on with the last. */
static qrt_status make_planner(const qrt_group_op *group, planner **out)
{
    if ((*out = planner_of(&group->base)))
        return QRT_OK;
    planner *p = qrt_calloc(1, sizeof *p + group->tables.count * sizeof(double));
    if (!p)
        return QRT_ERR_MEMORY;
    p->base.destroy = destroy;
    pthread_mutex_init(&p->planning, NULL);
    for (size_t i = 0; i < group->tables.count; i++)
        p->lookups[i] = 1;
    qrt_cache_add(&group->base.prepared, NULL, &p->base);
    *out = planner_of(&group->base);
    return QRT_OK;
}

static bool take(pthread_mutex_t *lock, bool waits)
{
    return (waits ? pthread_mutex_lock(lock) : pthread_mutex_trylock(lock)) == 0;
}

static qrt_work large_work(const qrt_group_op *group)
{
    const size_t features = group->tables.count;
    qrt_tensor indices = {
        .info = {.dtype = QRT_INT32, .count = (int64_t)features * LARGE_BATCH * LARGE_BAG}};
    const qrt_form output = {.dtype = group->out_dtype,
                             .count = LARGE_BATCH * group->columns[features]};
    return group->base.type->work(&group->base, (qrt_tensor *[QRT_MAX_INPUTS]){&indices}, &output);
}

static void measure_room(const qrt_context *context, qrt_gpu_set *set)
{
    for (size_t gpu = 0; gpu < set->count; gpu++)
        set->room[gpu] = qrt_uploads_are_paused(context, set->devices[gpu])
                             ? 0
                             : qrt_device_table_room(set->devices[gpu]);
}

/* Finds the working devices that pool a large batch faster than the CPU. */
static bool find_gpus(qrt_context *context, const qrt_group_op *group, qrt_gpu_set *set)
{
    const qrt_op *op = &group->base;
    const qrt_work work = large_work(group);
    /* Uses the context's thread count, since all its streams share the plan. */
    const double cpu =
        qrt_predict_op_seconds(context, context->devices[QRT_CPU_INDEX], op, work, 0);
    set->members = 0;
    set->count = qrt_device_count(context) - QRT_FIRST_OPENCL_INDEX;
    for (size_t gpu = 0; gpu < set->count; gpu++) {
        qrt_device *device = set->devices[gpu] = context->devices[QRT_FIRST_OPENCL_INDEX + gpu];
        const double seconds = qrt_predict_op_seconds(context, device, op, work, 0);
        set->speed[gpu] = 1 / seconds;
        if (seconds < cpu && !group->sources.count && qrt_device_is_working(context, device))
            set->members |= (uint64_t)1 << gpu;
    }
    measure_room(context, set);
    return set->members;
}

static bool is_whole_on_a_gpu(const qrt_gpu_set *set, const qrt_op *op)
{
    for (size_t gpu = 0; gpu < set->count; gpu++)
        if (qrt_gpu_set_has(set, gpu) && qrt_cache_find(&op->prepared, set->devices[gpu]))
            return true;
    return false;
}

bool qrt_context_spreads(qrt_context *context, const qrt_op *op)
{
    qrt_gpu_set set;
    if (op->type != &qrt_embedding_bag_class || !find_gpus(context, (const qrt_group_op *)op, &set))
        return false;
    const planner *p = planner_of(op);
    const qrt_kernel_entry *entry;
    for (size_t gpu = 0; gpu < set.count && !(p && p->must_spread); gpu++)
        if (qrt_gpu_set_has(&set, gpu) &&
            qrt_registry_find(set.devices[gpu], op, NULL, &entry) == QRT_OK)
            return false;
    return true;
}

/* While a device takes in tables, its room is gone before they can be seen there. So this plans
 * only between uploads, and unless it `waits` for that, it may leave `*out` NULL. */
static qrt_status plan_now(qrt_context *context, const qrt_group_op *group, const planner *p,
                           qrt_gpu_set *set, bool waits, qrt_table_plan **out)
{
    size_t locked = 0;
    while (locked < set->count &&
           (!qrt_gpu_set_has(set, locked) || take(&set->devices[locked]->prepare_lock, waits)))
        locked++;
    *out = NULL;
    qrt_status status = QRT_OK;
    if (locked == set->count) {
        measure_room(context, set);
        status = qrt_plan_group(group, p->lookups, set, p->must_spread, out);
    }
    while (locked--)
        if (qrt_gpu_set_has(set, locked))
            pthread_mutex_unlock(&set->devices[locked]->prepare_lock);
    return status;
}

static uint64_t total_room(const qrt_gpu_set *set)
{
    uint64_t room = 0;
    for (size_t gpu = 0; gpu < set->count; gpu++)
        /* Weighted, so that room moving between two GPUs changes the total. */
        room += set->room[gpu] * (2 * gpu + 1);
    return room;
}

/* Takes the traffic from a batch, if the host can read its bounds as they lie. */
static void count_lookups(planner *p, const qrt_call *call)
{
    const qrt_group_op *group = (const qrt_group_op *)call->op;
    const qrt_tensor *bounds = call->inputs[QRT_INPUT_BOUNDS];
    const size_t batch = (size_t)qrt_group_shape(group, call->inputs).batch;
    const size_t bags = batch * group->tables.count;
    if (bounds && (bounds->buffer->device || !qrt_form_is_row_major(&bounds->info) ||
                   !qrt_tensor_is_aligned(bounds, qrt_dtype_bytes(bounds->info.dtype))))
        return;
    int32_t *starts = qrt_malloc(bags + 1, sizeof *starts);
    /* Offsets that are all zero stand in for a batch, and say nothing of traffic. */
    p->knows_lookups =
        starts && qrt_find_bag_starts(group, call->inputs, starts) && starts[bags - 1] > 0;
    p->is_stale |= p->knows_lookups;
    for (size_t i = 0; i < group->tables.count && p->knows_lookups; i++)
        p->lookups[i] = (double)(starts[(i + 1) * batch] - starts[i * batch]) / (double)batch;
    free(starts);
}

/* The caller holds `planning`. A failure leaves the old plan, for the next call to try again. */
static void keep_plan_current(qrt_stream *stream, planner *p, const qrt_call *call,
                              qrt_gpu_set *set, bool waits)
{
    /* Pending work may still have to write the bounds. */
    if (!p->knows_lookups && !stream->delivery_count)
        count_lookups(p, call);
    if (p->current && !p->is_stale && p->members == set->members && p->room == total_room(set))
        return;
    const qrt_group_op *group = (const qrt_group_op *)call->op;
    qrt_table_plan *plan;
    qrt_spread *old = p->current, *fresh;
    if (plan_now(stream->context, group, p, set, waits, &plan) == QRT_OK && plan &&
        qrt_spread_create(group, p->lookups, plan, set->count, old, &fresh) == QRT_OK) {
        qrt_handover_lock(&p->handover);
        p->current = fresh;
        qrt_handover_unlock(&p->handover);
        qrt_spread_release(old);
        p->members = set->members;
        p->room = total_room(set);
        p->is_stale = false;
    }
    qrt_table_plan_release(plan);
}

/* A plan from another context may name devices that this one lacks. */
static bool is_usable(const qrt_spread *spread, const qrt_gpu_set *set, const planner *p)
{
    return spread && (spread->part_count > 1 || p->must_spread) &&
           spread->parts[spread->part_count - 1].device_index < QRT_FIRST_OPENCL_INDEX + set->count;
}

static qrt_spread *retain_current(planner *p)
{
    qrt_handover_lock(&p->handover);
    qrt_spread *spread = p->current;
    if (spread)
        qrt_refs_add(&spread->refs);
    qrt_handover_unlock(&p->handover);
    return spread;
}

bool qrt_choose_spread(qrt_stream *stream, const qrt_call *call, bool is_warm_up)
{
    static const qrt_kernel_entry spread_entry = {.run = qrt_run_spread};
    qrt_context *context = stream->context;
    const qrt_group_op *group = (const qrt_group_op *)call->op;
    qrt_device *cpu = context->devices[QRT_CPU_INDEX];
    planner *p = planner_of(call->op);
    if (!p && !is_warm_up && !context->has_given_costs &&
        qrt_predict_seconds(&cpu->costs, &call->work) <= MIN_SECONDS)
        return false; /* Spares a tiny call the better prediction below. */
    const bool must_spread = p && p->must_spread;
    const double cpu_seconds = qrt_predict_call_seconds(context, cpu, call);
    const bool is_small = cpu_seconds <= MIN_SECONDS ||
                          qrt_drivers_can_wait(context, cpu_seconds) ||
                          !qrt_could_a_gpu_win(context, cpu_seconds, qrt_form_bytes(&call->form));
    qrt_gpu_set set;
    if (!call->form.count || (is_small && !must_spread && !is_warm_up) ||
        !find_gpus(context, group, &set) || (!must_spread && is_whole_on_a_gpu(&set, call->op)) ||
        make_planner(group, &p) != QRT_OK)
        return false;

    const bool plans = take(&p->planning, is_warm_up);
    if (plans)
        keep_plan_current(stream, p, call, &set, is_warm_up);
    qrt_spread *spread = retain_current(p);
    const bool usable = is_usable(spread, &set, p), decides = usable || !spread;
    const double seconds = usable ? qrt_spread_seconds(context, spread, call) : INFINITY;
    const bool wins = usable && (seconds < cpu_seconds || is_warm_up);
    if (plans && wins)
        qrt_spread_upload(stream, spread);
    if (plans)
        pthread_mutex_unlock(&p->planning);

    const bool runs = wins && qrt_spread_has_a_ready_part(context, spread);
    if (runs)
        stream->spread = spread;
    else
        qrt_spread_release(spread);
    if (decides)
        stream->decision = (qrt_decision){
            .reason = runs ? QRT_REASON_SPREAD : QRT_REASON_NOT_SPREAD,
            .device = cpu,
            .entry = runs ? &spread_entry : qrt_registry_entry_of(cpu->backend, call->op),
            .cpu_seconds = cpu_seconds,
            .rival_seconds = seconds,
            .dtype = (qrt_dtype)__builtin_ctz(call->op->dtypes),
            .work = call->work};
    return decides;
}

static qrt_status planner_for(const qrt_op *group, planner **out)
{
    QRT_REQUIRE(group);
    if (group->type != &qrt_embedding_bag_class)
        return qrt_fail(QRT_ERR_ARGUMENT, "the op is %s; it must be a table group",
                        group->type->name);
    return make_planner((const qrt_group_op *)group, out);
}

/* False in the child of a fork: it has no GPUs, and a thread that is gone may hold the lock. */
static bool wait_to_plan(planner *p)
{
    return qrt_opencl_check_process() == QRT_OK && take(&p->planning, true);
}

qrt_status qrt_table_group_plan(qrt_stream *stream, const qrt_op *group, qrt_table_plan **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(stream);
    planner *p;
    QRT_TRY(planner_for(group, &p));
    qrt_gpu_set set;
    find_gpus(stream->context, (const qrt_group_op *)group, &set);
    const bool locks = wait_to_plan(p);
    const qrt_status status =
        plan_now(stream->context, (const qrt_group_op *)group, p, &set, true, out);
    if (locks)
        pthread_mutex_unlock(&p->planning);
    return status;
}

qrt_status qrt_table_group_spread(const qrt_op *group, const double *lookups)
{
    planner *p;
    QRT_TRY(planner_for(group, &p));
    const size_t count = ((const qrt_group_op *)group)->tables.count;
    for (size_t i = 0; lookups && i < count; i++)
        QRT_TRY(qrt_check_lookups(lookups[i], i));
    const bool locks = wait_to_plan(p);
    if (lookups)
        memcpy(p->lookups, lookups, count * sizeof *lookups);
    p->knows_lookups |= lookups != NULL;
    p->must_spread = p->is_stale = true;
    if (locks)
        pthread_mutex_unlock(&p->planning);
    return QRT_OK;
}
