/* The parts of a store's URL. Errors never quote it, since it may hold a password. */
#ifndef QRT_VALKEY_URL_H
#define QRT_VALKEY_URL_H

#include "common.h"

enum { MAX_HOST_BYTES = 256, MAX_SEEDS = 16, MAX_SECRET_BYTES = 1024 };

typedef struct address {
    char host[MAX_HOST_BYTES];
    int port;
} address;

/* Unused bytes are zeros, so memcmp() compares two of these. */
typedef struct store_url {
    address seeds[MAX_SEEDS];
    int seed_count, database;
    char user[MAX_SECRET_BYTES], password[MAX_SECRET_BYTES];
    char shown[256]; /* The URL without its user and password. */
} store_url;

qrt_status parse_url(const char *text, store_url *out);

/* Reads "HOST", "HOST:PORT" or "[IPV6]:PORT". The host may be empty. */
bool parse_address(const char *text, size_t length, address *out);

/* Keeps the password out of a message about a file, if the caller has swapped a path and a URL. */
qrt_status check_path(const char *path);

#endif
