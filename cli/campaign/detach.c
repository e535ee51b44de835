#include "cli/campaign/detach.h"

#include "cli/export/suggest.h"
#include "cli/say.h"
#include "cli/session.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const double EXPORT_SECONDS = 60;

struct detached {
    int parent;   /* the pipe that lets it exit */
    int terminal; /* the first stderr while the log stands in for it, else -1 */
    char *log;
};

struct detached *detach_begin(struct error *error) {
    int started[2], status = 0;
    pid_t child = pipe2(started, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        error_errno(error, ERROR_FAILED, "cannot detach");
        return NULL;
    }
    close(started[child ? 1 : 0]);
    if (child == 0) {
        setsid();
        struct detached *detached = xcalloc(1, sizeof *detached);
        *detached = (struct detached){started[1], -1};
        return detached;
    }
    char byte;
    if (read(started[0], &byte, 1) != 1)
        waitpid(child, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static char *log_path(const struct options *options, int64_t campaign) {
    char *state = session_state_folder(options);
    char *path = xasprintf("%s/campaign-%lld.log", state, (long long)campaign);
    free(state);
    return path;
}

bool detach_open_log(struct detached *detached, const struct options *options, int64_t campaign,
                     struct error *error) {
    detached->log = log_path(options, campaign);
    int log = open(detached->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(error, ERROR_FAILED, "cannot write %s", detached->log);
    detached->terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    dup2(log, STDERR_FILENO);
    close(log);
    /* For `detach_await`. Children do not inherit such a lock, and it ends with this process. */
    fcntl(STDERR_FILENO, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    return true;
}

bool detach_finish(struct detached *detached, const struct options *options, int64_t campaign,
                   struct error *error) {
    detach_announce(options, campaign, detached->log);
    fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(detached->terminal);
    detached->terminal = -1;
    return write(detached->parent, "", 1) == 1 || error_errno(error, ERROR_FAILED, "cannot detach");
}

void detach_free(struct detached *detached) {
    if (!detached)
        return;
    if (detached->terminal >= 0) {
        dup2(detached->terminal, STDERR_FILENO);
        close(detached->terminal);
    }
    free(detached->log);
    free(detached);
}

static bool is_locked(int log) {
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(log, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void detach_await(const struct options *options, int64_t campaign) {
    char *path = log_path(options, campaign);
    int log = options_given(options, "coordinator") ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (log >= 0) {
        for (double deadline = clock_now() + EXPORT_SECONDS;
             is_locked(log) && clock_now() < deadline && !stop_signals_seen();)
            clock_sleep(0.05);
        log_info("The detached command's output is in %s.", path);
        close(log);
    }
    free(path);
}

void detach_announce(const struct options *options, int64_t campaign, const char *log) {
    if (options_given(options, "json")) {
        json_t *result =
            json_pack("{sIso}", "campaign", (json_int_t)campaign, "log", json_text(log));
        json_print(result);
        json_decref(result);
        return;
    }
    struct text command = {0};
    say("Campaign %lld is running. To watch it:", (long long)campaign);
    suggest_command(&command, options, "follow", false);
    text_printf(&command, " %lld", (long long)campaign);
    say_command(&command);
    if (log)
        say("Its output goes to %s.", log);
    else
        say("The same command without --detach waits for it%s.",
            options_declared(options, "out") ? " and writes the files" : "");
}
