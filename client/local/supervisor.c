#include "client/local/supervisor.h"

#include "client/common/console.h"
#include "client/local/child.h"
#include "client/local/ports.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

enum {
    READY_POLL_MS = 10,
    READY_LIMIT_S = 300, /* for any one more daemon, which may be replaying a long log */
    STOP_LIMIT_S = 30,
    LOG_TAIL_BYTES = 2048,
};

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};

typedef struct {
    char *name; /* "agent a0" */
    Address http;
    pid_t pid; /* 0 once it has ended */
} Daemon;

struct Supervisor {
    Supervision supervision;
    char *program;
    ScratchFolder scratch;
    uv_loop_t loop;
    uv_timer_t timer;
    uv_signal_t signals[COUNT_OF(SIGNALS)];
    int stop_signal;
    bool child_changed;
    Daemon *daemons;
    size_t daemon_count;
    size_t daemon_capacity;
    int *reserved; /* sockets that hold ports */
    size_t reserved_count;
    size_t reserved_capacity;
};

static void on_signal(uv_signal_t *handle, int number) {
    Supervisor *supervisor = handle->loop->data;
    if (number == SIGCHLD) {
        supervisor->child_changed = true;
    } else {
        supervisor->stop_signal = number;
    }
}

static void on_timer(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

static void catch_signals(Supervisor *supervisor) {
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        uv_signal_init(&supervisor->loop, &supervisor->signals[i]);
        bool under_nohup = SIGNALS[i] == SIGHUP && hangup.sa_handler == SIG_IGN;
        if (!under_nohup) {
            uv_signal_start(&supervisor->signals[i], on_signal, SIGNALS[i]);
        }
    }
}

/* A large fleet needs a few descriptors for each agent, here and in the coordinator. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

Supervisor *supervisor_new(Supervision supervision, Error *error) {
    Supervisor *supervisor = mem_alloc(1, sizeof *supervisor);
    int status = uv_loop_init(&supervisor->loop);
    if (status != 0) {
        error_format(error, ERROR_SYSTEM, "cannot make an event loop: %s", uv_strerror(status));
        free(supervisor);
        return NULL;
    }
    supervisor->supervision = supervision;
    supervisor->loop.data = supervisor;
    uv_timer_init(&supervisor->loop, &supervisor->timer);
    catch_signals(supervisor);
    raise_descriptor_limit();
    supervisor->program = child_find_daemon(error);
    if (!supervisor->program ||
        (supervision == SUPERVISE_THROWAWAY && !scratch_folder_make(&supervisor->scratch, error))) {
        supervisor_free(supervisor);
        return NULL;
    }
    return supervisor;
}

const char *supervisor_folder(const Supervisor *supervisor) {
    return supervisor->scratch.path;
}

int supervisor_signal(const Supervisor *supervisor) {
    return supervisor->stop_signal;
}

size_t supervisor_running(const Supervisor *supervisor) {
    size_t running = 0;
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        running += supervisor->daemons[i].pid != 0;
    }
    return running;
}

bool supervisor_reserve(Supervisor *supervisor, Address *address, Error *error) {
    int fd = port_reserve(address, error);
    if (fd < 0) {
        return false;
    }
    supervisor->reserved = mem_reserve(supervisor->reserved, &supervisor->reserved_capacity,
                                       supervisor->reserved_count + 1, sizeof fd);
    supervisor->reserved[supervisor->reserved_count++] = fd;
    return true;
}

static int open_log(const Supervisor *supervisor, size_t index, int flags) {
    char *path = mem_printf("%s/%zu.log", supervisor->scratch.path, index);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static pid_t spawn(const Supervisor *supervisor, const char *const *argv, Error *error) {
    ChildPlan plan = {.argv = argv, .input = -1, .log = STDERR_FILENO, .inherited = -1};
    if (supervisor->supervision == SUPERVISE_LASTING) {
        plan.orphan_signal = SIGTERM;
        return child_start(&plan, error);
    }
    plan.orphan_signal = SIGKILL;
    plan.inherited = supervisor->scratch.lifeline;
    plan.log = open_log(supervisor, supervisor->daemon_count, O_WRONLY | O_CREAT | O_APPEND);
    if (plan.log < 0) {
        error_format_errno(error, "cannot write a log in %s", supervisor->scratch.path);
        return -1;
    }
    pid_t pid = child_start(&plan, error);
    close(plan.log);
    return pid;
}

bool supervisor_start(Supervisor *supervisor, const Fleet *fleet, const char *id,
                      const char *state_root, Error *error) {
    Daemon daemon = {.http = fleet->coordinator};
    char *state = fleet_state_folder(fleet, state_root, id);
    const char *listen = fleet->coordinator_listen;
    const char *argv[9] = {
        supervisor->program, id ? "agent" : "coordinator", "-c", fleet->path, "--state", state};
    if (id) {
        size_t agent = member_find(fleet->members, fleet->agent_count, id);
        daemon.http = fleet->members[agent].http;
        listen = fleet->agents[agent].listen;
        argv[6] = "--id";
        argv[7] = id;
    }
    if (listen[0]) {
        memcpy(daemon.http.host, listen, HOST_SIZE);
    }
    daemon.pid = spawn(supervisor, argv, error);
    free(state);
    if (daemon.pid < 0) {
        return false;
    }
    daemon.name = id ? mem_printf("agent %s", id) : mem_strdup("the coordinator");
    supervisor->daemons = mem_reserve(supervisor->daemons, &supervisor->daemon_capacity,
                                      supervisor->daemon_count + 1, sizeof daemon);
    supervisor->daemons[supervisor->daemon_count++] = daemon;
    return true;
}

static void print_log_tail(const Supervisor *supervisor, size_t index) {
    int fd = supervisor->scratch.path ? open_log(supervisor, index, O_RDONLY) : -1;
    if (fd < 0) {
        return;
    }
    char text[LOG_TAIL_BYTES + 1];
    bool cut = lseek(fd, -LOG_TAIL_BYTES, SEEK_END) > 0;
    ssize_t size = read(fd, text, LOG_TAIL_BYTES);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    console_note("The log of %s ends:", supervisor->daemons[index].name);
    char *rest = text;
    if (cut) {
        strsep(&rest, "\n");
    }
    while (rest && rest[0]) {
        console_note("  %s", strsep(&rest, "\n"));
    }
}

/* Reaps the first daemon that has ended, and fails with its fate. */
static bool check_daemons(Supervisor *supervisor, Error *error) {
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        Daemon *daemon = &supervisor->daemons[i];
        int status = 0;
        if (daemon->pid == 0 || waitpid(daemon->pid, &status, WNOHANG) == 0) {
            continue;
        }
        daemon->pid = 0;
        print_log_tail(supervisor, i);
        if (WIFSIGNALED(status)) {
            return error_set(error, ERROR_SYSTEM, "%s was ended by signal %d (%s)", daemon->name,
                             WTERMSIG(status), strsignal(WTERMSIG(status)));
        }
        return error_set(error, ERROR_SYSTEM, "%s exited with status %d", daemon->name,
                         WEXITSTATUS(status));
    }
    supervisor->child_changed = false;
    return true;
}

static void sleep_until_signal(Supervisor *supervisor, uint64_t duration_ms) {
    uv_update_time(&supervisor->loop);
    uv_timer_start(&supervisor->timer, on_timer, duration_ms, 0);
    uv_run(&supervisor->loop, UV_RUN_ONCE);
    uv_timer_stop(&supervisor->timer);
}

bool supervisor_watch(Supervisor *supervisor, uint64_t duration_ms, Error *error) {
    bool has_news = supervisor->stop_signal || supervisor->child_changed;
    sleep_until_signal(supervisor, has_news ? 0 : duration_ms);
    if (supervisor->stop_signal) {
        return error_set(error, ERROR_SYSTEM, "interrupted");
    }
    return !supervisor->child_changed || check_daemons(supervisor, error);
}

bool supervisor_wait_ready(Supervisor *supervisor, Error *error) {
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        const Daemon *daemon = &supervisor->daemons[i];
        double deadline = clock_seconds() + READY_LIMIT_S;
        while (!port_is_listening(&daemon->http)) {
            if (!supervisor_watch(supervisor, READY_POLL_MS, error)) {
                return false;
            }
            if (clock_seconds() > deadline) {
                print_log_tail(supervisor, i);
                return error_set(error, ERROR_UNAVAILABLE, "%s is not listening after %d s",
                                 daemon->name, READY_LIMIT_S);
            }
        }
    }
    return true;
}

static void signal_all(const Supervisor *supervisor, int number) {
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        if (supervisor->daemons[i].pid) {
            kill(supervisor->daemons[i].pid, number);
        }
    }
}

void supervisor_kill(Supervisor *supervisor) {
    signal_all(supervisor, SIGKILL);
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        if (supervisor->daemons[i].pid) {
            child_reap(supervisor->daemons[i].pid);
            supervisor->daemons[i].pid = 0;
        }
    }
}

/* Gives up after STOP_LIMIT_S, or at one more signal. */
static void stop_cleanly(Supervisor *supervisor) {
    signal_all(supervisor, SIGTERM);
    supervisor->stop_signal = 0;
    double deadline = clock_seconds() + STOP_LIMIT_S;
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        Daemon *daemon = &supervisor->daemons[i];
        while (daemon->pid && waitpid(daemon->pid, NULL, WNOHANG) == 0) {
            if (supervisor->stop_signal || clock_seconds() > deadline) {
                return;
            }
            sleep_until_signal(supervisor, READY_POLL_MS);
        }
        daemon->pid = 0;
    }
}

void supervisor_free(Supervisor *supervisor) {
    if (!supervisor) {
        return;
    }
    if (supervisor->supervision == SUPERVISE_LASTING) {
        stop_cleanly(supervisor);
    }
    supervisor_kill(supervisor);
    scratch_folder_remove(&supervisor->scratch);
    for (size_t i = 0; i < supervisor->reserved_count; i++) {
        close(supervisor->reserved[i]);
    }
    for (size_t i = 0; i < supervisor->daemon_count; i++) {
        free(supervisor->daemons[i].name);
    }
    uv_close((uv_handle_t *)&supervisor->timer, NULL);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        uv_close((uv_handle_t *)&supervisor->signals[i], NULL);
    }
    uv_run(&supervisor->loop, UV_RUN_DEFAULT);
    uv_loop_close(&supervisor->loop);
    free(supervisor->reserved);
    free(supervisor->daemons);
    free(supervisor->program);
    free(supervisor);
}
