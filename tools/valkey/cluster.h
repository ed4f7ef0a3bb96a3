/* What the process knows of one store: its nodes, which of them owns each hash slot, and the
 * connections that are idle. A single server is a cluster of one node that never redirects. */
#ifndef QRT_VALKEY_CLUSTER_H
#define QRT_VALKEY_CLUSTER_H

#include "connection.h"

#include <stdatomic.h>

enum { HASH_SLOTS = 16384, MAX_NODES = 4096 };

typedef struct cluster {
    store_url url;
    /* Nodes are only ever added, so a number below the count can be used without a lock. */
    struct node *nodes[MAX_NODES];
    atomic_uint node_count;
    _Atomic uint16_t owners[HASH_SLOTS];
    atomic_bool is_stale;  /* The owners should be asked for again. */
    atomic_uint informant; /* The node to ask. */

    size_t users;
    struct cluster *next;
} cluster;

/* Tables with the same URL get the same cluster, so that a request fetches for all at once. */
qrt_status cluster_open(const char *url, cluster **out);
void cluster_close(cluster *c);

/* The CRC-16 that picks a key's slot. It can be continued from that of a prefix. */
uint16_t key_crc(uint16_t crc, const char *bytes, size_t length);

const address *cluster_address(const cluster *c, unsigned number);

/* Finds or adds a node. An empty host stands for that of `informant`. */
qrt_status cluster_node(cluster *c, address where, unsigned informant, unsigned *out);

/* Takes in a reply to CLUSTER SLOTS. */
qrt_status cluster_learn(cluster *c, const redisReply *slots, unsigned informant);

/* Gives the caller an idle connection or a new one. It goes back only with nothing in flight. */
qrt_status cluster_connect(cluster *c, unsigned number, connection *out);
void cluster_keep(cluster *c, unsigned number, connection *idle);

/* After one of a node's connections has failed: drops the others, and moves on to its next IP. */
void cluster_distrust(cluster *c, unsigned number);

#endif
