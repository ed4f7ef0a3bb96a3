#include "triton_server.h"

#include "common/cli.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const port_names[PORT_COUNT] = {"http", "grpc", "metrics"};
#define FIRST_USUAL_PORT 8000

/* Keeps the path if it is a program, and frees it otherwise. */
static char *if_program(char *path)
{
    if (access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *search_path(void)
{
    char *found = NULL, *position = NULL;
    const char *path = getenv("PATH");
    char *directories = cli_format("%s:/opt/tritonserver/bin", path ? path : "");
    for (const char *directory = strtok_r(directories, ":", &position); directory && !found;
         directory = strtok_r(NULL, ":", &position))
        found = if_program(cli_format("%s/tritonserver", directory));
    free(directories);
    return found;
}

/* NVIDIA's wheel holds a whole server. From the root, no local folder can pass for the package. */
static char *search_python(void)
{
    // NOLINTNEXTLINE(cert-env33-c): the command is fixed.
    FILE *answer = popen("cd / && \"${QRT_PYTHON:-python3}\" -c 'import importlib.util as u; "
                         "print(*u.find_spec(\"pytriton\").submodule_search_locations)' 2>&-",
                         "r");
    char package[4096] = "";
    if (answer && fgets(package, sizeof package, answer))
        package[strcspn(package, "\n")] = '\0';
    if (answer)
        pclose(answer);
    return *package ? if_program(cli_format("%s/tritonserver/bin/tritonserver", package)) : NULL;
}

/* The build tree, the install tree and the wheel all have it at this place from the command. */
static char *find_backends(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        cli_fail("cannot find this program's own file: %s", strerror(errno));
    char *backends = cli_format("%s/lib/triton", dirname(dirname(self)));
    char *library = cli_format("%s/qrt/libtriton_qrt.so", backends);
    if (access(library, R_OK) != 0)
        cli_fail("cannot read qrt's backend for Triton, %s: %s", library, strerror(errno));
    free(library);
    free(self);
    return backends;
}

void find_triton(triton_server *server, const char *given)
{
    server->program = given ? if_program(cli_format("%s", given)) : search_path();
    if (!server->program && !given)
        server->program = search_python();
    if (!server->program) {
        if (given)
            cli_note("--triton is '%s', which is not a program", given);
        cli_note("serve needs NVIDIA's Triton Inference Server. To install it:");
        cli_note("    python3 -m pip install --no-deps nvidia-pytriton");
        cli_fail("or use NVIDIA's tritonserver container, or give --triton PATH");
    }
    server->backends = find_backends();
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int open_socket(void)
{
    const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        cli_fail("cannot open a socket: %s", strerror(errno));
    return descriptor;
}

/* Gives the port that the socket now listens on, or 0. */
static int take_port(int descriptor, int port)
{
    struct sockaddr_in address = loopback(port);
    socklen_t bytes = sizeof address;
    if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(descriptor, (struct sockaddr *)&address, bytes) || listen(descriptor, 1) ||
        getsockname(descriptor, (struct sockaddr *)&address, &bytes))
        return 0;
    return ntohs(address.sin_port);
}

/* Each port is held until all are chosen, and those that the user named are taken first. */
void choose_ports(triton_server *server)
{
    int sockets[PORT_COUNT];
    for (int i = 0; i < PORT_COUNT; i++) {
        const int wanted = server->ports[i];
        sockets[i] = open_socket();
        if (wanted != USUAL_PORT && !(server->ports[i] = take_port(sockets[i], wanted)))
            cli_fail("cannot use %d as the %s port: %s", wanted, port_names[i], strerror(errno));
    }
    for (int i = 0; i < PORT_COUNT; i++)
        if (server->ports[i] == USUAL_PORT &&
            !(server->ports[i] = take_port(sockets[i], FIRST_USUAL_PORT + i)) &&
            !(server->ports[i] = take_port(sockets[i], 0)))
            cli_fail("cannot find a free %s port: %s", port_names[i], strerror(errno));
    for (int i = 0; i < PORT_COUNT; i++)
        close(sockets[i]);
}

static sigset_t awaited_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

__attribute__((noreturn)) static void become_triton(const triton_server *server,
                                                    const char *repository)
{
    char *words[16] = {server->program, cli_format("--model-repository=%s", repository),
                       cli_format("--backend-directory=%s", server->backends),
                       cli_format("--log-info=%d", server->is_verbose),
                       cli_format("--pinned-memory-pool-byte-size=0")};
    for (int i = 0, count = 5; i < PORT_COUNT; i++) {
        words[count++] = cli_format("--%s-address=127.0.0.1", port_names[i]);
        words[count++] = cli_format("--%s-port=%d", port_names[i], server->ports[i]);
    }
    /* In a group of its own it hears of Ctrl-C once, from the parent. It dies with the parent. */
    const sigset_t signals = awaited_signals();
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    execv(server->program, words);
    cli_note("cannot run %s: %s", server->program, strerror(errno));
    _exit(CLI_FAILURE);
}

/* Waits that long, or for NULL until a signal comes. True if Triton has been stopped. */
static bool heed_signal(const triton_server *server, const struct timespec *patience)
{
    const sigset_t signals = awaited_signals();
    const int received = sigtimedwait(&signals, NULL, patience);
    int status;
    if (received > 0 && received != SIGCHLD) {
        kill(server->process, SIGTERM);
        waitpid(server->process, &status, 0);
        return true;
    }
    if (waitpid(server->process, &status, WNOHANG) != server->process)
        return false;
    if (WIFSIGNALED(status))
        cli_fail("Triton was ended by a signal: %s", strsignal(WTERMSIG(status)));
    cli_fail("Triton has stopped, with status %d", WEXITSTATUS(status));
}

static bool is_listening(int port)
{
    const struct sockaddr_in address = loopback(port);
    const int descriptor = open_socket();
    const bool connects = !connect(descriptor, (const struct sockaddr *)&address, sizeof address);
    close(descriptor);
    return connects;
}

bool start_triton(triton_server *server, const char *repository)
{
    const sigset_t signals = awaited_signals();
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((server->process = fork()) < 0)
        cli_fail("cannot start Triton: %s", strerror(errno));
    if (!server->process)
        become_triton(server, repository);
    /* Triton opens its ports once its models are ready. */
    for (int i = 0; i < PORT_COUNT; i++)
        while (!is_listening(server->ports[i]))
            if (heed_signal(server, &(struct timespec){.tv_nsec = 20000000}))
                return false;
    return true;
}

void wait_for_triton(const triton_server *server)
{
    while (!heed_signal(server, NULL))
        continue;
}
