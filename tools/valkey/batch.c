/* A batch runs in rounds. A round sends each node its commands and reads the replies, all nodes at
 * once. Commands that were redirected, or whose node failed, wait for the next round. */
#include "batch.h"

#include <errno.h>
#include <math.h>
#include <poll.h>

enum {
    /* Commands go out in pieces, so that the server works while more are written. */
    PIECE_BYTES = 16384,
    MAX_IN_FLIGHT = 4096, /* Bounds the replies that a server has to hold for us. */
    NO_NODE = UINT16_MAX,
    PAUSE_MS = 20,
    REPLICA_WAIT_MS = 1000
};

/* For asking one node who owns the slots, so that a stalled node leaves time to ask another. */
#define INFORMANT_SECONDS 0.25

/* A primary whose machine dies closes no connection. After this long a silence, a batch asks
 * whether another node has taken over. */
#define SILENCE_SECONDS 0.25

typedef struct job {
    uint32_t command;
    uint16_t slot;
    uint16_t asked; /* The node that a migrating slot's owner has sent us to, or NO_NODE. */
} job;

/* Where a node's part of a round stands. The last two follow commands that replicate. */
typedef enum stage { IDLE, RUNNING, COUNTING_REPLICAS, AWAITING_REPLICAS } stage;

typedef struct lane {
    stage stage;
    connection connection;
    job *jobs;
    size_t count, written, answered;
    bool has_asking_reply; /* That of the ASKING before job `answered` has come. */
    long long replicas;
} lane;

typedef struct run {
    cluster *cluster;
    const batch *batch;
    double deadline;
    job *waiting, *sorted;
    size_t waiting_count;
    bool has_stumbled; /* In this round, for more than a redirection. */
    char reason[400];  /* The latest cause of a retry. */
} run;

static bool is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

static void stumble(run *r, unsigned node, const char *why)
{
    const address *where = cluster_address(r->cluster, node);
    (void)snprintf(r->reason, sizeof r->reason, "%.200s:%d: %.150s", where->host, where->port, why);
    r->has_stumbled = true;
}

/* Returns false at the deadline. */
static bool wait_for(struct pollfd *sockets, size_t count, double deadline)
{
    const double left = deadline - now_seconds();
    return left > 0 &&
           (poll(sockets, count, (int)MIN(ceil(left * 1e3), INT32_MAX)) >= 0 || errno == EINTR);
}

static struct pollfd interest_of(const connection *c)
{
    return (struct pollfd){c->socket, (short)(POLLIN | (c->out.length ? POLLOUT : 0)), 0};
}

static qrt_status ask_for_owners(cluster *c, unsigned node, connection *line, double deadline)
{
    TRY(cluster_connect(c, node, line));
    put_command(&line->out, 2);
    put_text(&line->out, "CLUSTER");
    put_text(&line->out, "SLOTS");
    redisReply *reply = NULL;
    while (!reply) {
        TRY(connection_send(line));
        if (!wait_for((struct pollfd[]){interest_of(line)}, 1, deadline))
            return FAIL(QRT_ERR_IO, "no answer");
        TRY(connection_receive(line, &reply));
    }
    /* A single server answers with an error, and owns every slot. If a cluster does that, its
     * redirections still lead to the owners. */
    qrt_status status = QRT_OK;
    if (reply->type == REDIS_REPLY_ARRAY)
        status = cluster_learn(c, reply, node);
    for (size_t slot = 0; reply->type != REDIS_REPLY_ARRAY && slot < HASH_SLOTS; slot++)
        atomic_store_explicit(&c->owners[slot], (uint16_t)node, memory_order_release);
    freeReplyObject(reply);
    return status;
}

/* The round that follows goes ahead even if nobody answers. */
static qrt_status refresh_owners(run *r)
{
    cluster *c = r->cluster;
    if (!c->is_stale || !atomic_exchange(&c->is_stale, false))
        return QRT_OK;
    qrt_status status = QRT_ERR_IO;
    for (int tries = 0; tries < 2 && status == QRT_ERR_IO; tries++) {
        const unsigned node = c->informant;
        const double now = now_seconds();
        connection line = {0};
        status =
            ask_for_owners(c, node, &line, now + MIN(INFORMANT_SECONDS, (r->deadline - now) / 4));
        if (status == QRT_OK)
            cluster_keep(c, node, &line);
        else
            cluster_distrust(c, node);
        connection_close(&line);
    }
    return status == QRT_ERR_IO ? QRT_OK : status;
}

/* "MOVED 3999 HOST:PORT", or the same with ASK. */
static qrt_status redirect(run *r, unsigned node, job j, const redisReply *reply)
{
    const char *text = strrchr(reply->str, ' ') + 1;
    address where;
    if (!parse_address(text, strlen(text), &where))
        return FAIL(QRT_ERR_FORMAT, "the server redirects to an address that is not valid");
    unsigned target = 0;
    TRY(cluster_node(r->cluster, where, node, &target));
    j.asked = is_error(reply, "ASK ") ? (uint16_t)target : NO_NODE;
    if (j.asked == NO_NODE)
        r->cluster->owners[j.slot] = (uint16_t)target;
    r->waiting[r->waiting_count++] = j;
    return QRT_OK;
}

static qrt_status take_answer(run *r, unsigned node, job j, const redisReply *reply)
{
    static const char *const passing[] = {"CLUSTERDOWN", "TRYAGAIN", "LOADING", "MASTERDOWN",
                                          "BUSY "};
    if (reply->type != REDIS_REPLY_ERROR)
        return r->batch->take ? r->batch->take(r->batch->user, j.command, reply) : QRT_OK;
    if (is_error(reply, "MOVED ") || is_error(reply, "ASK "))
        return redirect(r, node, j, reply);
    for (size_t i = 0; i < sizeof passing / sizeof *passing; i++)
        if (is_error(reply, passing[i])) {
            stumble(r, node, reply->str);
            r->waiting[r->waiting_count++] = (job){j.command, j.slot, NO_NODE};
            return QRT_OK;
        }
    if (is_error(reply, "NOAUTH"))
        return FAIL(QRT_ERR_ARGUMENT, "the server needs a password");
    return FAIL(QRT_ERR_UNSUPPORTED, "the server answers: %.300s", reply->str);
}

/* ROLE gives ["master", offset, replicas]. */
static void count_replicas(lane *l, const redisReply *role)
{
    const bool is_listed = role->type == REDIS_REPLY_ARRAY && role->elements == 3;
    l->replicas = is_listed ? (long long)role->element[2]->elements : 0;
    l->stage = l->replicas ? AWAITING_REPLICAS : IDLE;
    if (l->replicas) {
        put_command(&l->connection.out, 3);
        put_text(&l->connection.out, "WAIT");
        put_number(&l->connection.out, (uint64_t)l->replicas);
        put_number(&l->connection.out, REPLICA_WAIT_MS);
    }
}

static qrt_status take_reply(run *r, unsigned node, lane *l, const redisReply *reply)
{
    if (l->stage == COUNTING_REPLICAS) {
        count_replicas(l, reply);
        return QRT_OK;
    }
    if (l->stage == AWAITING_REPLICAS) { /* A replica that lags for longer is left to catch up. */
        l->stage = IDLE;
        return QRT_OK;
    }
    if (l->answered == l->written)
        return FAIL(QRT_ERR_FORMAT, "the server sent a reply that nothing asked for");
    const job j = l->jobs[l->answered];
    l->has_asking_reply = j.asked != NO_NODE && !l->has_asking_reply;
    if (l->has_asking_reply)
        return QRT_OK;
    if (++l->answered == l->count)
        l->stage = r->batch->replicates ? COUNTING_REPLICAS : IDLE;
    if (l->stage == COUNTING_REPLICAS) {
        put_command(&l->connection.out, 1);
        put_text(&l->connection.out, "ROLE");
    }
    return take_answer(r, node, j, reply);
}

static bool may_write(const lane *l)
{
    return l->written < l->count && l->written - l->answered < MAX_IN_FLIGHT;
}

static qrt_status send_a_piece(const run *r, lane *l)
{
    output *out = &l->connection.out;
    for (; may_write(l) && out->length < PIECE_BYTES; l->written++) {
        if (l->jobs[l->written].asked != NO_NODE) {
            put_command(out, 1);
            put_text(out, "ASKING");
        }
        r->batch->write(r->batch->user, l->jobs[l->written].command, out);
    }
    return connection_send(&l->connection);
}

/* QRT_ERR_IO means that the connection has failed. */
static qrt_status advance(run *r, unsigned node, lane *l, bool is_readable)
{
    if (!l->connection.reader)
        TRY(cluster_connect(r->cluster, node, &l->connection));
    TRY(send_a_piece(r, l));
    while (is_readable && l->stage != IDLE) {
        redisReply *reply = NULL;
        TRY(connection_receive(&l->connection, &reply));
        if (!reply)
            break;
        const qrt_status status = take_reply(r, node, l, reply);
        freeReplyObject(reply);
        TRY(status);
    }
    if (l->stage == IDLE)
        cluster_keep(r->cluster, node, &l->connection);
    return QRT_OK;
}

static void abandon(run *r, unsigned node, lane *l, const char *why)
{
    stumble(r, node, why);
    cluster_distrust(r->cluster, node);
    connection_close(&l->connection);
    for (size_t i = l->answered; i < l->count; i++)
        r->waiting[r->waiting_count++] = (job){l->jobs[i].command, l->jobs[i].slot, NO_NODE};
    l->stage = IDLE;
}

static bool has_new_owner(const run *r, unsigned node, const lane *l)
{
    const job *next = &l->jobs[l->answered];
    return l->stage == RUNNING && next->asked == NO_NODE && r->cluster->owners[next->slot] != node;
}

static qrt_status leave_silent_nodes(run *r, lane *lanes, const struct pollfd *sockets,
                                     unsigned count)
{
    for (unsigned node = 0; node < count; node++)
        if (sockets[node].revents)
            return QRT_OK;
    r->cluster->is_stale = true;
    TRY(refresh_owners(r));
    for (unsigned node = 0; node < count; node++)
        if (has_new_owner(r, node, &lanes[node]))
            abandon(r, node, &lanes[node], "no answer");
    return QRT_OK;
}

static qrt_status run_lanes(run *r, lane *lanes, struct pollfd *sockets, unsigned count)
{
    for (bool is_first = true, is_busy = true; is_busy; is_first = false) {
        const bool is_late =
            !is_first &&
            !wait_for(sockets, count, MIN(r->deadline, now_seconds() + SILENCE_SECONDS));
        if (!is_first && !is_late && count > 1)
            TRY(leave_silent_nodes(r, lanes, sockets, count));
        is_busy = false;
        for (unsigned node = 0; node < count; node++) {
            lane *l = &lanes[node];
            if (l->stage != IDLE && is_late) {
                abandon(r, node, l, "no answer");
            } else if (l->stage != IDLE && (is_first || sockets[node].revents)) {
                const qrt_status status = advance(r, node, l, sockets[node].revents & ~POLLOUT);
                if (status == QRT_ERR_IO)
                    abandon(r, node, l, qrt_last_error());
                else
                    TRY(status);
            }
            sockets[node] =
                l->stage == IDLE ? (struct pollfd){.fd = -1} : interest_of(&l->connection);
            sockets[node].events |= may_write(l) ? POLLOUT : 0;
            is_busy |= l->stage != IDLE;
        }
    }
    return QRT_OK;
}

static qrt_status run_round(run *r)
{
    /* Other threads change the owners, so each job's node is read once, and before the count. */
    AUTO_FREE uint16_t *nodes = allocate(r->waiting_count, sizeof *nodes);
    if (!nodes)
        return FAIL_MEMORY();
    for (size_t i = 0; i < r->waiting_count; i++) {
        const job *j = &r->waiting[i];
        nodes[i] = j->asked != NO_NODE ? j->asked : r->cluster->owners[j->slot];
    }
    const unsigned count = r->cluster->node_count;
    AUTO_FREE lane *lanes = allocate(count, sizeof *lanes);
    AUTO_FREE struct pollfd *sockets = allocate(count, sizeof *sockets);
    if (!lanes || !sockets)
        return FAIL_MEMORY();
    for (size_t i = 0; i < r->waiting_count; i++)
        lanes[nodes[i]].count++;
    job *next = r->sorted;
    for (lane *l = lanes; l < lanes + count; l++) {
        const size_t share = l->count;
        *l = (lane){.stage = share ? RUNNING : IDLE, .jobs = next};
        next += share;
    }
    for (size_t i = 0; i < r->waiting_count; i++)
        lanes[nodes[i]].jobs[lanes[nodes[i]].count++] = r->waiting[i];
    r->waiting_count = 0;
    r->has_stumbled = false;
    const qrt_status status = run_lanes(r, lanes, sockets, count);
    for (unsigned node = 0; node < count; node++)
        connection_close(&lanes[node].connection);
    return status;
}

static qrt_status run_rounds(run *r, double seconds)
{
    for (int round = 0; r->waiting_count; round++) {
        /* The first retry is at once, since an idle connection may just have been closed. */
        if (r->has_stumbled ? round > 1 : round > 4)
            wait_for(NULL, 0, MIN(r->deadline, now_seconds() + PAUSE_MS * 1e-3));
        if (now_seconds() >= r->deadline)
            return FAIL(QRT_ERR_IO, "the store missed its deadline of %g s: %s", seconds,
                        r->reason);
        TRY(refresh_owners(r));
        TRY(run_round(r));
    }
    return QRT_OK;
}

qrt_status run_batch(cluster *c, const batch *b, double seconds)
{
    AUTO_FREE job *jobs = allocate(2 * b->count, sizeof *jobs);
    if (!jobs)
        return FAIL_MEMORY();
    for (size_t i = 0; i < b->count; i++)
        jobs[i] = (job){(uint32_t)i, b->crc(b->user, i) % HASH_SLOTS, NO_NODE};
    run r = {.cluster = c,
             .batch = b,
             .deadline = now_seconds() + seconds,
             .waiting = jobs,
             .sorted = jobs + b->count,
             .waiting_count = b->count,
             .reason = "the commands were not finished"};
    /* A refusal has another status up to here, so that it is not taken for a lost connection. */
    const qrt_status status = run_rounds(&r, seconds);
    return status == QRT_ERR_UNSUPPORTED ? QRT_ERR_IO : status;
}
