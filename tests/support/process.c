#include "proto/base/memory.h"
#include "tests/support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct Process {
    Process *next;
    pid_t id;
    bool ended;
    int status;
    const char *command;
    const char *out_name;
    const char *err_name;
};

static Process *processes;

static bool reap(Process *process, int flags) {
    int status = 0;
    pid_t result = 0;
    do {
        result = process->ended ? 0 : waitpid(process->id, &status, flags);
    } while (result < 0 && errno == EINTR);
    if (result == process->id) {
        process->ended = true;
        process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return process->ended;
}

static void release(void *subject) {
    Process *process = subject;
    if (!process->ended) {
        kill(-process->id, SIGKILL);
        reap(process, 0);
    }
    processes = process->next;
    free(process);
}

static void redirect(int descriptor, const char *name, int flags) {
    if (dup2(open(name, flags | O_CLOEXEC), descriptor) < 0) {
        _exit(127);
    }
}

static Process *spawn(const char *command) {
    static unsigned serial;
    const char *programs = getenv("MESHFIT_BIN");
    cr_assert_not_null(programs, "run the tests through make, which sets MESHFIT_BIN");
    const char *script = test_format("PATH='%s':$PATH; %s", programs, command);
    Process draft = {.next = processes, .command = command};
    draft.out_name = test_format(".%u.out", ++serial);
    draft.err_name = test_format(".%u.err", serial);
    const char *folder = test_path("");
    const char *out = test_path(draft.out_name);
    const char *err = test_path(draft.err_name);
    close(creat(out, 0600));
    close(creat(err, 0600));
    draft.id = fork();
    if (draft.id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setpgid(0, 0);
        signal(SIGINT, SIG_DFL); /* a shell ignores it for jobs in the background */
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
        redirect(STDOUT_FILENO, out, O_WRONLY | O_APPEND);
        redirect(STDERR_FILENO, err, O_WRONLY | O_APPEND);
        if (chdir(folder) == 0) {
            execl("/bin/sh", "sh", "-c", script, (char *)NULL);
        }
        _exit(127);
    }
    cr_assert_gt(draft.id, 0);
    processes = test_own(mem_copy(&draft, 1, sizeof draft), release);
    return processes;
}

Process *process_start(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *command = test_vformat(format, arguments);
    va_end(arguments);
    return spawn(test_format("exec %s", command));
}

pid_t process_id(const Process *process) {
    return process->id;
}

bool process_is_running(Process *process) {
    return !reap(process, WNOHANG);
}

const char *process_log(const Process *process) {
    return test_read(process->err_name);
}

Outcome process_wait(Process *process) {
    reap(process, 0);
    return (Outcome){process->status, test_read(process->out_name), process_log(process)};
}

Outcome process_stop(Process *process, int signal_number) {
    if (process_is_running(process)) {
        kill(process->id, signal_number);
    }
    return process_wait(process);
}

void process_print_logs(void) {
    enum { TAIL_BYTES = 1500, MAX_PRINTED = 12 };
    size_t printed = 0;
    for (Process *process = processes; process && printed < MAX_PRINTED; process = process->next) {
        const char *log = process_log(process);
        size_t size = strlen(log);
        if (size) {
            fprintf(stderr, "--- %s\n%s", process->command,
                    log + size - size_min(size, TAIL_BYTES));
            printed++;
        }
    }
}

Outcome shell(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *command = test_vformat(format, arguments);
    va_end(arguments);
    return process_wait(spawn(command));
}

static const char *output_of(const char *command) {
    Outcome outcome = process_wait(spawn(command));
    if (outcome.status != 0) {
        process_print_logs();
    }
    cr_assert_eq(outcome.status, 0, "exit code %d from: %s", outcome.status, command);
    return outcome.out;
}

const char *shell_ok(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *command = test_vformat(format, arguments);
    va_end(arguments);
    return output_of(command);
}

cJSON *shell_json(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *command = test_vformat(format, arguments);
    va_end(arguments);
    return test_parse_json(output_of(command));
}
