#include "client/local/child.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 127 };

/* Our own environment with one BLAS thread. Only the array is to be freed. */
static const char **child_environment(void) {
    static const char KEY[] = "OPENBLAS_NUM_THREADS=";
    size_t count = 0;
    while (environ[count]) {
        count++;
    }
    const char **environment = mem_alloc(count + 2, sizeof *environment);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(environ[i], KEY, sizeof KEY - 1) != 0) {
            environment[kept++] = environ[i];
        }
    }
    environment[kept] = "OPENBLAS_NUM_THREADS=1";
    return environment;
}

/* Runs between fork() and exec in a program with threads: only async-signal-safe calls. */
static _Noreturn void become(const ChildPlan *plan, const char **environment, pid_t parent) {
    setpgid(0, 0);
    if (plan->orphan_signal) {
        prctl(PR_SET_PDEATHSIG, plan->orphan_signal);
        if (getppid() != parent) {
            _exit(EXIT_CANNOT_RUN);
        }
    }
    int input = plan->input >= 0 ? plan->input : open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(input, STDIN_FILENO);
    dup2(plan->log, STDOUT_FILENO);
    dup2(plan->log, STDERR_FILENO);
    if (plan->inherited >= 0) {
        fcntl(plan->inherited, F_SETFD, 0);
    }
    signal(SIGTERM, SIG_DFL);
    /* Outside the terminal's foreground group, a log line would stop it under `stty tostop`. */
    signal(SIGTTOU, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(plan->argv[0], (char *const *)plan->argv, (char *const *)environment);
    _exit(EXIT_CANNOT_RUN);
}

pid_t child_start(const ChildPlan *plan, Error *error) {
    const char **environment = child_environment();
    pid_t parent = getpid();
    /* Our handlers must not run in the child. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        become(plan, environment, parent);
    }
    if (pid < 0) {
        error_format_errno(error, "cannot start %s", plan->argv[0]);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(environment);
    return pid;
}

void child_reap(pid_t pid) {
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
}

char *child_find_daemon(Error *error) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        error_format_errno(error, "cannot tell where meshfit is installed");
        return NULL;
    }
    char *daemon = file_beside(self, "meshfitd");
    if (access(daemon, X_OK) != 0) {
        error_format_errno(error, "meshfitd must lie beside meshfit, as %s", daemon);
        free(daemon);
        return NULL;
    }
    return daemon;
}

static bool start_janitor(ScratchFolder *folder, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return error_errno(error, "cannot make a pipe");
    }
    const char *script = "trap '' HUP INT TERM; read -r line; command -p rm -rf -- \"$1\"";
    const char *argv[] = {"/bin/sh", "-c", script, "janitor", folder->path, NULL};
    ChildPlan plan = {.argv = argv, .input = ends[0], .log = STDERR_FILENO, .inherited = -1};
    folder->janitor = child_start(&plan, error);
    close(ends[0]);
    if (folder->janitor < 0) {
        close(ends[1]);
        return false;
    }
    folder->lifeline = ends[1];
    return true;
}

bool scratch_folder_make(ScratchFolder *folder, Error *error) {
    const char *root = getenv("TMPDIR");
    root = root && root[0] ? root : "/tmp";
    *folder = (ScratchFolder){.path = mem_printf("%s/meshfit-XXXXXX", root)};
    if (!mkdtemp(folder->path)) {
        error_format_errno(error, "cannot make a temporary folder in %s", root);
    } else if (start_janitor(folder, error)) {
        return true;
    } else {
        rmdir(folder->path);
    }
    free(folder->path);
    folder->path = NULL;
    return false;
}

void scratch_folder_remove(ScratchFolder *folder) {
    if (folder->path) {
        close(folder->lifeline);
        child_reap(folder->janitor);
        free(folder->path);
        folder->path = NULL;
    }
}
