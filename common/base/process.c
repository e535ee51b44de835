#include "common/base/process.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const double UNKILLABLE_AFTER_SECONDS = 10;

/* Built before the fork: the child of a threaded process must not allocate. */
static char **child_environment(const char *const *changes) {
    char **variables = g_get_environ();
    for (; changes && *changes; changes++) {
        g_auto(GStrv) parts = g_strsplit(*changes, "=", 2);
        variables = g_environ_unsetenv(variables, parts[0]);
        if (parts[1])
            variables = g_environ_setenv(variables, parts[0], parts[1], true);
    }
    return variables;
}

static void close_fd(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void close_pipes(struct process *process) {
    close_fd(&process->input);
    close_fd(&process->output);
    close_fd(&process->errors);
}

static bool open_pipe(int *read_end, int *write_end) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *read_end = ends[0], *write_end = ends[1];
    return true;
}

static bool open_streams(struct process *process, const struct process_options *options,
                         int child[3]) {
    if (options->capture_stderr && !open_pipe(&process->errors, &child[2]))
        return false;
    if (options->log_path && !options->capture_stderr) {
        child[2] = open(options->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (child[2] < 0)
            return false;
    }
    if (options->pipes)
        return open_pipe(&child[0], &process->input) && open_pipe(&process->output, &child[1]);
    child[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return child[0] >= 0;
}

static _Noreturn void become_child(const struct process_options *options, char **environment,
                                   const int streams[3], pid_t parent, int report) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, options->death_signal ? options->death_signal : SIGKILL);
    if (getppid() != parent)
        _exit(127);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    /* Outside the terminal's foreground group, a write to it could otherwise stop the child. */
    signal(SIGTTOU, SIG_IGN);
    dup2(streams[0], STDIN_FILENO);
    if (streams[2] >= 0)
        dup2(streams[2], STDERR_FILENO);
    dup2(streams[1] >= 0 ? streams[1] : STDERR_FILENO, STDOUT_FILENO);
    close_range(3, ~0u, CLOSE_RANGE_CLOEXEC);
    execvpe(options->argv[0], (char *const *)options->argv, environment);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

bool process_start(struct process *process, const struct process_options *options,
                   struct error *error) {
    *process = (struct process){.input = -1, .output = -1, .errors = -1};
    char **environment = child_environment(options->environment);
    int streams[3] = {-1, -1, -1}, report[2] = {-1, -1};
    pid_t parent = getpid(), pid = -1;
    if (open_streams(process, options, streams) && open_pipe(&report[0], &report[1]))
        pid = fork();
    if (pid == 0)
        become_child(options, environment, streams, parent, report[1]);

    int cause = pid < 0 ? errno : 0;
    g_strfreev(environment);
    for (size_t i = 0; i < ARRAY_LENGTH(streams); i++)
        close_fd(&streams[i]);
    close_fd(&report[1]);
    if (pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &cause, sizeof cause)) > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    close_fd(&report[0]);
    if (cause) {
        close_pipes(process);
        errno = cause;
        return error_errno(error, ERROR_FAILED, "cannot run %s", options->argv[0]);
    }
    process->pid = pid;
    process->started = true;
    return true;
}

bool process_wait(struct process *process, double seconds, int *status) {
    double deadline = clock_now() + seconds;
    for (double pause = 0.0005; process->pid; pause = fmin(2 * pause, 0.02)) {
        /* Not reaped yet, so that the group's id cannot have been reused when it is killed. */
        siginfo_t end = {0};
        int result = waitid(P_PID, (id_t)process->pid, &end, WEXITED | WNOHANG | WNOWAIT);
        if (result == 0 && end.si_pid) {
            kill(-process->pid, SIGKILL);
            waitpid(process->pid, status, 0);
            process->pid = 0;
        } else if (result != 0 && errno == ECHILD) {
            process->pid = 0;
        } else if (clock_now() >= deadline) {
            return false;
        } else {
            clock_sleep(pause);
        }
    }
    return true;
}

void process_stop(struct process *process, int signal, double grace) {
    if (!process->started)
        return;
    close_fd(&process->input);
    if (process->pid && signal) {
        kill(process->pid, signal);
        kill(process->pid, SIGCONT);
    }
    if (!process_wait(process, grace, NULL)) {
        kill(-process->pid, SIGKILL);
        process_wait(process, UNKILLABLE_AFTER_SECONDS, NULL);
    }
    close_pipes(process);
    process->pid = 0;
}

/* Reads both pipes until they end or the deadline passes. */
static void collect(const struct process *process, double deadline, struct text texts[2]) {
    struct pollfd pipes[2] = {{process->output, POLLIN, 0}, {process->errors, POLLIN, 0}};
    while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && clock_now() < deadline) {
        if (poll(pipes, 2, 100) <= 0)
            continue;
        for (size_t i = 0; i < 2; i++) {
            char chunk[16384];
            ssize_t length = pipes[i].revents ? read(pipes[i].fd, chunk, sizeof chunk) : -1;
            if (length > 0)
                text_add(&texts[i], chunk, (size_t)length);
            else if (length == 0)
                pipes[i].fd = -1;
        }
    }
}

static const char *last_words(struct text *text) {
    const size_t most = 1500;
    while (text->length && strchr(" \r\n", text->data[text->length - 1]))
        text->data[--text->length] = '\0';
    return text->length > most ? text->data + text->length - most : text->length ? text->data : "";
}

bool process_run(const struct process_options *options, double seconds, char **output,
                 struct error *error) {
    struct process_options piped = {.argv = options->argv,
                                    .environment = options->environment,
                                    .pipes = true,
                                    .capture_stderr = true};
    struct text texts[2] = {{0}};
    struct process process;
    bool ok = process_start(&process, &piped, error);
    if (ok) {
        int status = 0;
        double deadline = clock_now() + seconds;
        close_fd(&process.input);
        collect(&process, deadline, texts);
        if (!process_wait(&process, deadline - clock_now(), &status))
            ok = error_set(error, ERROR_FAILED, "%s did not end within %g s", piped.argv[0],
                           seconds);
        else if (WIFSIGNALED(status))
            ok = error_set(error, ERROR_FAILED, "%s died (%s): %s", piped.argv[0],
                           strsignal(WTERMSIG(status)), last_words(&texts[1]));
        else if (status)
            ok = error_set(error, ERROR_FAILED, "%s failed with status %d: %s", piped.argv[0],
                           WEXITSTATUS(status), last_words(&texts[1]));
        process_stop(&process, SIGKILL, 0);
    }
    if (output)
        *output = text_take(&texts[0]);
    text_free(&texts[0]);
    text_free(&texts[1]);
    return ok;
}

char *process_find(const char *name) {
    return g_find_program_in_path(name);
}

static volatile sig_atomic_t stop_signals, interrupted;

static void count_stop_signal(int number) {
    interrupted = interrupted || number == SIGINT;
    stop_signals++;
}

void stop_signals_catch(void) {
    struct sigaction action = {.sa_handler = count_stop_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int stop_signals_seen(void) {
    return stop_signals;
}

bool stop_signals_urgent(void) {
    return interrupted || stop_signals > 1;
}
