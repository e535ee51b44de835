/* Child processes that cannot outlive their parent, and the signals that ask us to stop. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct process_options {
    const char *const *argv;        /* argv[0] is looked up in PATH */
    const char *const *environment; /* changes to ours: "NAME=value" sets, "NAME" removes */
    bool pipes;                     /* else stdin is /dev/null and stdout follows stderr */
    const char *log_path;           /* stderr is appended here; NULL shares ours */
    bool capture_stderr;            /* stderr goes to a pipe instead */
    int death_signal;               /* sent to the child when we die; 0 means SIGKILL */
};

struct process {
    pid_t pid; /* 0 when none runs; also the id of the child's own process group */
    int input; /* our close-on-exec ends of the pipes, or -1 */
    int output;
    int errors;
    bool started; /* tells a zeroed struct from one that owns descriptor 0 */
};

MUST_CHECK bool process_start(struct process *process, const struct process_options *options,
                              struct error *error);
/* Waits up to `seconds` for the end. Then kills what is left of the group and sets `pid` to 0;
 * `status` (may be NULL) is waitpid's. The pipes stay open, to be drained. */
bool process_wait(struct process *process, double seconds, int *status);
/* Sends `signal` (0: none), kills the group after `grace` seconds, and closes the pipes. A child
 * stuck in a driver is abandoned. Accepts a zeroed or ended process. */
void process_stop(struct process *process, int signal, double grace);
/* Runs a command to its end. `output` (the caller frees it, also on failure) is its stdout; on
 * failure the error holds the end of its stderr. Of `options`, argv and environment count. */
MUST_CHECK bool process_run(const struct process_options *options, double seconds, char **output,
                            struct error *error);
/* The path of a program in PATH, or NULL. The caller frees. */
char *process_find(const char *name);

/* Counts SIGINT and SIGTERM from now on, instead of dying. Blocking calls return EINTR. */
void stop_signals_catch(void);
int stop_signals_seen(void);
/* Whether to stop at once: after SIGINT or a second SIGTERM. A first SIGTERM asks for a drain. */
bool stop_signals_urgent(void);
