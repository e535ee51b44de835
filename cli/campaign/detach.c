#include "cli/campaign/detach.h"

#include "cli/export/pasting.h"
#include "cli/session.h"
#include "common/json.h"
#include "common/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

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

bool detach_open_log(struct detached *detached, const struct options *options, int64_t campaign,
                     struct error *error) {
    char *state = session_state_folder(options);
    detached->log = xasprintf("%s/campaign-%lld.log", state, (long long)campaign);
    free(state);
    int log = open(detached->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(error, ERROR_FAILED, "cannot write %s", detached->log);
    detached->terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    dup2(log, STDERR_FILENO);
    close(log);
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

void detach_announce(const struct options *options, int64_t campaign, const char *log) {
    if (options_given(options, "json")) {
        json_t *result =
            json_pack("{sIso}", "campaign", (json_int_t)campaign, "log", json_text(log));
        json_print(result);
        json_decref(result);
        return;
    }
    struct text text = {0};
    text_printf(&text, "Campaign %lld is running. To watch it:\n    ", (long long)campaign);
    pasting_add_command(&text, options, "follow", false);
    text_printf(&text, " %lld\n", (long long)campaign);
    if (log)
        text_printf(&text, "Its output goes to %s.", log);
    else
        text_printf(&text, "The same command without --detach waits for it%s.",
                    options_declared(options, "out") ? " and writes the files" : "");
    text_scrub(text.data, true);
    puts(text.data);
    text_free(&text);
}
