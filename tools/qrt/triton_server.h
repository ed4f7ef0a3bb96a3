/* Finds Triton and runs it as a child process, on 127.0.0.1 alone. A failure ends the program. */
#ifndef QRT_TOOLS_TRITON_SERVER_H
#define QRT_TOOLS_TRITON_SERVER_H

#include <stdbool.h>
#include <sys/types.h>

enum { HTTP_PORT, GRPC_PORT, METRICS_PORT, PORT_COUNT };

/* Before choose_ports(): Triton's usual port if that is free, or else any. */
#define USUAL_PORT (-1)

typedef struct triton_server {
    char *program, *backends;
    int ports[PORT_COUNT]; /* Before choose_ports(), 0 means any that is free. */
    bool is_verbose;
    pid_t process;
} triton_server;

/* Sets `program` and `backends`; free() both. `given` may be NULL. */
void find_triton(triton_server *server, const char *given);

void choose_ports(triton_server *server);

/* True once it answers. False if this program was told to stop before that. */
bool start_triton(triton_server *server, const char *repository);

/* Returns when this program has been told to stop, and Triton has finished its requests. */
void wait_for_triton(const triton_server *server);

#endif
