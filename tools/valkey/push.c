#include "push.h"

#define DEFAULT_DEADLINE_SECONDS 30.0

qrt_status report_progress(push *p, uint64_t done, uint64_t found)
{
    p->done += done;
    p->found += found;
    const qrt_push_params *params = p->params;
    if (params->progress &&
        !params->progress(params->user, p->place.name, p->done, p->found, p->total))
        return FAIL(QRT_ERR_IO, "the push was stopped");
    return QRT_OK;
}

static qrt_status take_integer(const redisReply *reply, void *to)
{
    *(long long *)to = reply->integer;
    return QRT_OK;
}

qrt_status run_script(const place *p, const char *script, const char *claim, const head *first,
                      const head *second, long long *result)
{
    const key keys[] = {control_key(p, "head"), control_key(p, claim), control_key(p, "delta")};
    const word words[] = {text_word("EVAL"),       text_word(script),       text_word("3"),
                          text_word(keys[0].text), text_word(keys[1].text), text_word(keys[2].text),
                          {first, sizeof *first},  {second, sizeof *second}};
    return run_control(p, words, sizeof words / sizeof *words, true, take_integer, result);
}

qrt_status commit_head(const place *p, const char *claim, const head *claimed, const head *next,
                       bool *is_committed)
{
    /* The first line makes it safe to repeat after a lost reply. */
    static const char script[] = "if redis.call('GET', KEYS[1]) == ARGV[2] then return 1 end "
                                 "if redis.call('GET', KEYS[2]) ~= ARGV[1] then return 0 end "
                                 "redis.call('SET', KEYS[1], ARGV[2]) "
                                 "redis.call('DEL', KEYS[2], KEYS[3]) return 1";
    long long result = 0;
    TRY(run_script(p, script, claim, claimed, next, &result));
    *is_committed = result;
    return QRT_OK;
}

/* Pushes the delta, or else the stored table. */
static qrt_status push_one(const char *url, const qrt_push_params *params, const qrt_file *file,
                           const qrt_file_table *stored, const qrt_delta *delta)
{
    const char *own_name = stored ? stored->name : qrt_delta_describe(delta)->name;
    push p = {.params = params};
    TRY(open_place(url, params->name ? params->name : own_name, params->deadline_seconds,
                   &p.place));
    const qrt_status status =
        blame_place(stored ? upload_table(&p, file, stored) : push_delta(&p, delta), &p.place);
    cluster_close(p.place.cluster);
    return status;
}

static qrt_status push_file(const char *path, const qrt_file *file, const char *url,
                            const qrt_push_params *params)
{
    const qrt_file_info *info = qrt_file_describe(file);
    if (info->is_delta) {
        qrt_delta *delta = NULL;
        TRY(qrt_file_read_delta(file, &delta));
        const char *own_name = qrt_delta_describe(delta)->name;
        const qrt_status status =
            params->table && strcmp(params->table, own_name) != 0
                ? FAIL(QRT_ERR_ARGUMENT, "%s: the delta is for table \"%.200s\", not \"%.200s\"",
                       path, own_name, params->table)
                : push_one(url, params, file, NULL, delta);
        qrt_delta_release(delta);
        return status;
    }
    if (params->name && !params->table && info->table_count > 1)
        return FAIL(QRT_ERR_ARGUMENT, "%s: the file has %zu tables; say which one takes the name",
                    path, info->table_count);
    bool has_pushed = false;
    for (size_t i = 0; i < info->table_count; i++) {
        const qrt_file_table *stored = qrt_file_table_at(file, i);
        if (params->table && strcmp(params->table, stored->name) != 0)
            continue;
        TRY(push_one(url, params, file, stored, NULL));
        has_pushed = true;
    }
    /* This fails, with a message that lists what the file does hold. */
    return has_pushed ? QRT_OK : qrt_file_read_table(file, params->table, &(qrt_table *){NULL});
}

qrt_status qrt_valkey_push(const char *path, const char *url, const qrt_push_params *params)
{
    REQUIRE(path);
    REQUIRE(url);
    TRY(check_path(path));
    qrt_push_params p = {0};
    TRY(read_params(params, &p, sizeof p));
    if (p.deadline_seconds == 0)
        p.deadline_seconds = DEFAULT_DEADLINE_SECONDS;
    qrt_row_cache *none = NULL;
    TRY(qrt_row_cache_create(0, &none));
    qrt_file *file = NULL;
    qrt_status status = qrt_file_open_with(path, QRT_PARAMS(qrt_file_params, .cache = none), &file);
    if (status == QRT_OK)
        status = push_file(path, file, url, &p);
    qrt_file_release(file);
    qrt_row_cache_release(none);
    return status;
}
