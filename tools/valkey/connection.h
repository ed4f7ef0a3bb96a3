/* One pipelined connection that never blocks. hiredis parses the replies. The socket is ours, since
 * hiredis's own can raise SIGPIPE, and in version 0.14 aborts when memory runs out. */
#ifndef QRT_VALKEY_CONNECTION_H
#define QRT_VALKEY_CONNECTION_H

#include "url.h"

#include <hiredis/hiredis.h>
#include <netdb.h>

/* Bytes to send. If memory runs out, it says so and takes no more. */
typedef struct output {
    char *data;
    size_t length, capacity;
    bool is_out_of_memory;
} output;

/* A command is its number of words, then each word. */
void put_command(output *out, size_t words);
void put_bytes(output *out, const void *data, size_t length);
void put_text(output *out, const char *text);
void put_number(output *out, uint64_t number);

/* Writes up to 20 decimal digits, and returns how many. */
size_t format_number(char *to, uint64_t number);

/* All zeros while it is closed. */
typedef struct connection {
    redisReader *reader;
    int socket;
    output out;
    size_t sent;
    bool awaits_login, awaits_database; /* The replies to these come before any other. */
} connection;

/* These fail with QRT_ERR_IO where another try may succeed. Close the connection after a failure.
 */
qrt_status connection_open(connection *c, const struct addrinfo *to, const store_url *url);
void connection_close(connection *c);

/* Sends what the socket takes now. */
qrt_status connection_send(connection *c);

/* Gives the next reply, for freeReplyObject(), or NULL if it has not arrived. */
qrt_status connection_receive(connection *c, redisReply **out);

#endif
