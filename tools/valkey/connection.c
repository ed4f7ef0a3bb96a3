#include "connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    NUMBER_BYTES = 20,
    FRAME_BYTES = NUMBER_BYTES + 5, /* The most that the protocol adds to a word. */
    READ_BYTES =
        16384, /* hiredis moves what is left of its buffer as it parses, so keep it short. */
    KEPT_OUTPUT_BYTES = 1 << 20
};

size_t format_number(char *to, uint64_t number)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (size_t i = length; i-- > 0; number /= 10)
        to[i] = (char)('0' + number % 10);
    return length;
}

static bool reserve(output *out, size_t bytes)
{
    if (out->capacity - out->length < bytes && !out->is_out_of_memory) {
        const size_t capacity = MAX(2 * out->capacity, out->length + bytes + 4096);
        char *data = realloc(out->data, capacity);
        if (data)
            *out = (output){data, out->length, capacity, false};
        out->is_out_of_memory = !data;
    }
    return !out->is_out_of_memory;
}

static void end_line(output *out)
{
    out->data[out->length++] = '\r';
    out->data[out->length++] = '\n';
}

static void put_header(output *out, char mark, size_t count)
{
    out->data[out->length++] = mark;
    out->length += format_number(out->data + out->length, count);
    end_line(out);
}

void put_command(output *out, size_t words)
{
    if (reserve(out, FRAME_BYTES))
        put_header(out, '*', words);
}

void put_bytes(output *out, const void *data, size_t length)
{
    if (!reserve(out, length + FRAME_BYTES))
        return;
    put_header(out, '$', length);
    memcpy(out->data + out->length, data, length);
    out->length += length;
    end_line(out);
}

void put_text(output *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

void put_number(output *out, uint64_t number)
{
    char digits[NUMBER_BYTES];
    put_bytes(out, digits, format_number(digits, number));
}

static qrt_status fail_system(void)
{
    return FAIL(QRT_ERR_IO, "%s", strerror(errno));
}

qrt_status connection_open(connection *c, const struct addrinfo *to, const store_url *url)
{
    *c = (connection){.reader = redisReaderCreate(),
                      .awaits_login = url->password[0] || url->user[0],
                      .awaits_database = url->database};
    if (!c->reader)
        return FAIL_MEMORY();
    c->socket = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (c->socket < 0 ||
        setsockopt(c->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        (connect(c->socket, to->ai_addr, to->ai_addrlen) != 0 && errno != EINPROGRESS))
        return fail_system();
    if (c->awaits_login) {
        put_command(&c->out, url->user[0] ? 3 : 2);
        put_text(&c->out, "AUTH");
        if (url->user[0])
            put_text(&c->out, url->user);
        put_text(&c->out, url->password);
    }
    if (c->awaits_database) {
        put_command(&c->out, 2);
        put_text(&c->out, "SELECT");
        put_number(&c->out, (uint64_t)url->database);
    }
    return QRT_OK;
}

void connection_close(connection *c)
{
    if (!c->reader)
        return;
    if (c->socket >= 0)
        close(c->socket);
    redisReaderFree(c->reader);
    free(c->out.data);
    *c = (connection){0};
}

qrt_status connection_send(connection *c)
{
    if (c->out.is_out_of_memory)
        return FAIL_MEMORY();
    while (c->sent < c->out.length) {
        const ssize_t sent =
            send(c->socket, c->out.data + c->sent, c->out.length - c->sent, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR ? QRT_OK : fail_system();
        c->sent += (size_t)sent;
    }
    c->sent = c->out.length = 0;
    if (c->out.capacity > KEPT_OUTPUT_BYTES) {
        free(c->out.data);
        c->out = (output){0};
    }
    return QRT_OK;
}

static qrt_status next_reply(connection *c, redisReply **out)
{
    for (;;) {
        if (redisReaderGetReply(c->reader, (void **)out) != REDIS_OK)
            return c->reader->err == REDIS_ERR_OOM
                       ? FAIL_MEMORY()
                       : FAIL(QRT_ERR_FORMAT, "the server does not speak the protocol of Valkey");
        if (*out)
            return QRT_OK;
        char bytes[READ_BYTES];
        const ssize_t got = recv(c->socket, bytes, sizeof bytes, 0);
        if (got < 0)
            return errno == EAGAIN || errno == EINTR ? QRT_OK : fail_system();
        if (got == 0)
            return FAIL(QRT_ERR_IO, "the server closed the connection");
        if (redisReaderFeed(c->reader, bytes, (size_t)got) != REDIS_OK)
            return FAIL_MEMORY();
    }
}

qrt_status connection_receive(connection *c, redisReply **out)
{
    for (;;) {
        TRY(next_reply(c, out));
        if (!*out || (!c->awaits_login && !c->awaits_database))
            return QRT_OK;
        const bool is_refused = (*out)->type == REDIS_REPLY_ERROR;
        const bool is_login = c->awaits_login;
        const bool needs_login = is_refused && strncmp((*out)->str, "NOAUTH", 6) == 0;
        freeReplyObject(*out);
        *out = NULL;
        /* The server's own words are left out, since some quote the command. */
        if (is_refused)
            return FAIL(QRT_ERR_ARGUMENT, "the server %s",
                        is_login      ? "refused the user or the password"
                        : needs_login ? "needs a password"
                                      : "refused the database in the URL");
        *(is_login ? &c->awaits_login : &c->awaits_database) = false;
    }
}
