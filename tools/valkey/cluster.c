#include "cluster.h"

#include <pthread.h>

/* Enough for a busy server's threads. More connections are closed after use. */
enum { MAX_IDLE = 64 };

typedef struct node {
    address where;
    struct addrinfo *ips;      /* Kept, since looking a name up cannot be given a deadline. */
    const struct addrinfo *ip; /* The one to try. NULL once all have failed. */
    connection idle[MAX_IDLE];
    size_t idle_count;
} node;

/* Guards the list of clusters, the adding of nodes, and what a node holds. Nobody waits on the
 * network with it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cluster *clusters;

static void lock_all(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_all(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_idle(node *n)
{
    while (n->idle_count)
        connection_close(&n->idle[--n->idle_count]);
}

/* A child that used its parent's connections would read the parent's replies. */
static void enter_child(void)
{
    for (const cluster *c = clusters; c; c = c->next)
        for (unsigned i = 0; i < c->node_count; i++)
            close_idle(c->nodes[i]);
    unlock_all();
}

static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, enter_child);
}

uint16_t key_crc(uint16_t crc, const char *bytes, size_t length)
{
    /* The polynomial is x^16 + x^12 + x^5 + 1, taken a byte at a time. */
    for (size_t i = 0; i < length; i++) {
        unsigned top = (crc >> 8 ^ (unsigned char)bytes[i]) & 0xFF;
        top ^= top >> 4;
        crc = (uint16_t)((unsigned)crc << 8 ^ top << 12 ^ top << 5 ^ top);
    }
    return crc;
}

const address *cluster_address(const cluster *c, unsigned number)
{
    return &c->nodes[number]->where;
}

static qrt_status find_or_add(cluster *c, const address *where, unsigned *out)
{
    for (*out = 0; *out < c->node_count; ++*out) {
        const address *known = cluster_address(c, *out);
        if (known->port == where->port && strcmp(known->host, where->host) == 0)
            return QRT_OK;
    }
    if (*out == MAX_NODES)
        return FAIL(QRT_ERR_UNSUPPORTED, "the cluster has had over %d addresses", MAX_NODES);
    if (!(c->nodes[*out] = allocate(1, sizeof(node))))
        return FAIL_MEMORY();
    c->nodes[*out]->where = *where;
    c->node_count++;
    return QRT_OK;
}

qrt_status cluster_node(cluster *c, address where, unsigned informant, unsigned *out)
{
    if (!where.host[0])
        memcpy(where.host, cluster_address(c, informant)->host, sizeof where.host);
    lock_all();
    const qrt_status status = find_or_add(c, &where, out);
    unlock_all();
    return status;
}

static void destroy(cluster *c)
{
    for (unsigned i = 0; i < c->node_count; i++) {
        close_idle(c->nodes[i]);
        if (c->nodes[i]->ips)
            freeaddrinfo(c->nodes[i]->ips);
        free(c->nodes[i]);
    }
    explicit_bzero(&c->url, sizeof c->url);
    free(c);
}

qrt_status cluster_open(const char *url, cluster **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    cluster *made = allocate(1, sizeof *made);
    if (!made)
        return FAIL_MEMORY();
    made->is_stale = true;
    qrt_status status = parse_url(url, &made->url);
    for (int i = 0; status == QRT_OK && i < made->url.seed_count; i++)
        status = find_or_add(made, &made->url.seeds[i], &(unsigned){0});
    if (status != QRT_OK) {
        destroy(made);
        return status;
    }
    lock_all();
    cluster **link = &clusters;
    while (*link && memcmp(&(*link)->url, &made->url, sizeof made->url) != 0)
        link = &(*link)->next;
    if (*link)
        destroy(made);
    else
        *link = made;
    *out = *link;
    (*out)->users++;
    unlock_all();
    return QRT_OK;
}

void cluster_close(cluster *c)
{
    if (!c)
        return;
    lock_all();
    if (!--c->users) {
        cluster **link = &clusters;
        while (*link != c)
            link = &(*link)->next;
        *link = c->next;
        destroy(c);
    }
    unlock_all();
}

static bool is_integer_below(const redisReply *reply, long long limit)
{
    return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 && reply->integer < limit;
}

static qrt_status fail_to_learn(void)
{
    return FAIL(QRT_ERR_FORMAT, "the server's list of hash slots is malformed");
}

/* [host, port, ...]. A node that does not know its own host gives an empty one, or nil. */
static qrt_status learn_node(cluster *c, const redisReply *reply, unsigned informant, unsigned *out)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements < 2 ||
        !is_integer_below(reply->element[1], 65536) || reply->element[0]->len >= MAX_HOST_BYTES)
        return fail_to_learn();
    address where = {.port = (int)reply->element[1]->integer};
    if (reply->element[0]->type == REDIS_REPLY_STRING)
        memcpy(where.host, reply->element[0]->str, reply->element[0]->len);
    return cluster_node(c, where, informant, out);
}

/* Each range is [first slot, last slot, primary, replicas...]. The replicas are noted too, since
 * they can be asked when the primaries are gone. */
qrt_status cluster_learn(cluster *c, const redisReply *slots, unsigned informant)
{
    for (size_t i = 0; i < slots->elements; i++) {
        const redisReply *range = slots->element[i];
        if (range->type != REDIS_REPLY_ARRAY || range->elements < 3 ||
            !is_integer_below(range->element[0], HASH_SLOTS) ||
            !is_integer_below(range->element[1], HASH_SLOTS))
            return fail_to_learn();
        unsigned owner = 0;
        for (size_t n = range->elements; n-- > 2;)
            TRY(learn_node(c, range->element[n], informant, &owner));
        for (long long slot = range->element[0]->integer; slot <= range->element[1]->integer;
             slot++)
            atomic_store_explicit(&c->owners[slot], (uint16_t)owner, memory_order_release);
    }
    return QRT_OK;
}

static qrt_status look_up(node *n)
{
    char port[8];
    (void)snprintf(port, sizeof port, "%d", n->where.port);
    struct addrinfo *ips = NULL;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const int error = getaddrinfo(n->where.host, port, &hints, &ips);
    if (error)
        return FAIL(QRT_ERR_IO, "%s", gai_strerror(error));
    lock_all();
    if (n->ips)
        freeaddrinfo(n->ips);
    n->ip = n->ips = ips;
    unlock_all();
    return QRT_OK;
}

qrt_status cluster_connect(cluster *c, unsigned number, connection *out)
{
    node *n = c->nodes[number];
    for (;;) {
        lock_all();
        const bool is_ready = n->idle_count || n->ip;
        qrt_status status = QRT_OK;
        if (n->idle_count)
            *out = n->idle[--n->idle_count];
        else if (n->ip)
            status = connection_open(out, n->ip, &c->url);
        unlock_all();
        if (is_ready)
            return status;
        TRY(look_up(n));
    }
}

void cluster_keep(cluster *c, unsigned number, connection *idle)
{
    node *n = c->nodes[number];
    lock_all();
    if (n->idle_count < MAX_IDLE) {
        n->idle[n->idle_count++] = *idle;
        *idle = (connection){0};
    }
    unlock_all();
    connection_close(idle);
}

void cluster_distrust(cluster *c, unsigned number)
{
    node *n = c->nodes[number];
    lock_all();
    close_idle(n);
    if (n->ip)
        n->ip = n->ip->ai_next;
    unlock_all();
    c->is_stale = true;
    unsigned expected = number;
    atomic_compare_exchange_strong(&c->informant, &expected, (number + 1) % c->node_count);
}
