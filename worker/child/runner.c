#include "worker/child/runner.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "worker/child/secrets.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LINE_MAX_BYTES = 64 << 20,
    TAIL_BYTES = 700,
    READ_BYTES = 64 << 10,
    COMPILE_NICENESS = 5,
};

static const double DEATH_SECONDS = 3;
static const double MEMORY_READ_SECONDS = 0.2;

struct runner {
    struct process process;
    const char *title;
    struct text outgoing, incoming;
    size_t sent;           /* of `outgoing` */
    size_t searched;       /* of `incoming`, for a newline */
    char tail[TAIL_BYTES]; /* the end of its stderr */
    size_t tail_length;
    bool open, busy, errors_closed;
    double waiting_since, allowed_seconds;
    double request_seconds, candidate_seconds, build_seconds;
    double building_since; /* 0 unless it is */
    char *warning;
    int64_t candidate;
    uint64_t first_resident, resident;
    double resident_read_at;
};

enum runner_kind runner_kind_named(const char *name) {
    return text_equal(name, "triton") ? RUNNER_TRITON : RUNNER_NATIVE;
}

static void allow(struct runner *runner, double seconds) {
    runner->waiting_since = clock_now();
    runner->allowed_seconds = seconds;
}

/* A failed write means that the runner died, which reading then reports. */
static void flush(struct runner *runner) {
    while (runner->sent < runner->outgoing.length) {
        ssize_t count = write(runner->process.input, runner->outgoing.data + runner->sent,
                              runner->outgoing.length - runner->sent);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (count < 0)
            break;
        runner->sent += (size_t)count;
    }
    runner->sent = runner->outgoing.length = 0;
}

static void send_line(struct runner *runner, json_t *request) {
    char *line = json_compact(request);
    text_printf(&runner->outgoing, "%s\n", line);
    free(line);
    json_decref(request);
    flush(runner);
}

/* For `process_options.environment`. The caller frees the list and its strings. */
static char **environment_changes(const struct device *device) {
    char **changes = NULL;
    size_t count = 0;
    for (char **variable = environ; *variable; variable++)
        if (secrets_in_variable(*variable))
            *ARRAY_APPEND(changes, count) =
                xasprintf("%.*s", (int)strcspn(*variable, "="), *variable);
    if (device->pin[0])
        *ARRAY_APPEND(changes, count) = xstrdup(device->pin);
    for (const char *const *name = device->unset; *name; name++)
        *ARRAY_APPEND(changes, count) = xstrdup(*name);
    *ARRAY_APPEND(changes, count) = NULL;
    return changes;
}

static bool spawn(struct process *process, const struct runner_settings *settings,
                  enum runner_kind kind, enum runner_role role, const struct device *device,
                  struct error *error) {
    const char *mode = role == RUNNER_MEASURE ? "measure" : "compile";
    char *program = kind == RUNNER_NATIVE ? paths_helper("tunefleet-native")
                    : settings->python    ? xstrdup(settings->python)
                                          : process_find("python3");
    if (!program)
        return error_set(error, ERROR_INPUT,
                         "no python3 in PATH; give --python the Python that runs vLLM");
    char *folder = paths_data("runners/triton");
    char *script = xasprintf("%s/main.py", folder);
    const char *native[] = {program, mode, NULL}, *triton[] = {program, script, mode, NULL};
    char **changes = environment_changes(device);
    struct process_options options = {.argv = kind == RUNNER_NATIVE ? native : triton,
                                      .environment = (const char *const *)changes,
                                      .pipes = true,
                                      .capture_stderr = true};
    bool started = process_start(process, &options, error);
    for (char **change = changes; *change; change++)
        free(*change);
    free(changes);
    free(script);
    free(folder);
    free(program);
    return started;
}

struct runner *runner_start(const struct runner_settings *settings, enum runner_kind kind,
                            enum runner_role role, const struct device *device,
                            struct error *error) {
    struct process process = {0};
    if (!spawn(&process, settings, kind, role, device, error))
        return NULL;
    if (role == RUNNER_COMPILE)
        setpriority(PRIO_PROCESS, (id_t)process.pid,
                    getpriority(PRIO_PROCESS, 0) + COMPILE_NICENESS);
    const int pipes[] = {process.input, process.output, process.errors};
    for (size_t i = 0; i < ARRAY_LENGTH(pipes); i++)
        fcntl(pipes[i], F_SETFL, O_NONBLOCK);

    struct runner *runner = xcalloc(1, sizeof *runner);
    runner->process = process;
    runner->title = kind == RUNNER_NATIVE ? "the native runner" : "the Triton runner";
    runner->candidate = -1;
    runner->build_seconds = settings->build_seconds;
    allow(runner, settings->start_seconds);
    g_autofree char *compiler = device_compiler(device), *engine = paths_data("inspector");
    g_autofree char *plugin = paths_data("plugin");
    send_line(runner,
              json_pack("{s:s, s:o, s:o, s:o*, s:o, s:o, s:{s:s, s:o, s:o, s:s, s:b}}", "op",
                        "open", "engine", json_text(engine), "plugin", json_text(plugin),
                        "driver_compiler", compiler ? json_text(compiler) : NULL, "vllm",
                        json_text(settings->vllm), "cache", json_text(settings->cache), "device",
                        "backend", device->backend, "uuid", json_text(device->uuid), "name",
                        json_text(device->name), "pci_id", device->pci_id, "simulated",
                        device->simulated));
    return runner;
}

void runner_kill(struct runner *runner) {
    if (runner && runner->process.pid)
        kill(-runner->process.pid, SIGKILL);
}

/* Killed, but stuck in a driver. */
static pid_t *stuck;
static size_t stuck_count;

/* While one process is stuck, others will be too, and the host's cards cannot wait for each. */
static double patience(void) {
    for (size_t i = stuck_count; i-- > 0;)
        if (waitpid(stuck[i], NULL, WNOHANG) != 0)
            ARRAY_REMOVE(stuck, stuck_count, i);
    return stuck_count ? 0 : DEATH_SECONDS;
}

void runner_stop(struct runner *runner) {
    if (!runner)
        return;
    runner_kill(runner);
    if (!process_wait(&runner->process, patience(), NULL)) {
        *ARRAY_APPEND(stuck, stuck_count) = runner->process.pid;
        runner->process.pid = 0;
    }
    process_stop(&runner->process, 0, 0);
    text_free(&runner->outgoing);
    text_free(&runner->incoming);
    free(runner->warning);
    free(runner);
}

void runner_send(struct runner *runner, json_t *request, double seconds, double candidate_seconds) {
    assert(!runner->busy);
    runner->busy = true;
    runner->candidate = -1;
    runner->building_since = 0;
    runner->request_seconds = seconds;
    runner->candidate_seconds = candidate_seconds;
    if (runner->open) {
        runner->tail_length = 0;
        allow(runner, seconds);
    }
    send_line(runner, request);
}

void runner_extend(struct runner *runner, double seconds) {
    assert(runner->open && runner->busy);
    runner->allowed_seconds += seconds;
}

void runner_watch(const struct runner *runner, struct pollfd watches[RUNNER_WATCHES]) {
    const struct process *process = &runner->process;
    watches[0] = (struct pollfd){process->output, POLLIN};
    watches[1] = (struct pollfd){runner->errors_closed ? -1 : process->errors, POLLIN};
    watches[2] = (struct pollfd){runner->outgoing.length ? process->input : -1, POLLOUT};
}

static void add_to_tail(struct runner *runner, const char *bytes, size_t length) {
    if (length > TAIL_BYTES) {
        bytes += length - TAIL_BYTES;
        length = TAIL_BYTES;
    }
    size_t room = TAIL_BYTES - length;
    size_t kept = runner->tail_length < room ? runner->tail_length : room;
    memmove(runner->tail, runner->tail + runner->tail_length - kept, kept);
    memcpy(runner->tail + kept, bytes, length);
    runner->tail_length = kept + length;
}

static void read_errors(struct runner *runner) {
    char buffer[READ_BYTES];
    ssize_t count = runner->errors_closed ? 0 : read(runner->process.errors, buffer, sizeof buffer);
    if (count > 0)
        add_to_tail(runner, buffer, (size_t)count);
    runner->errors_closed = count == 0;
}

static enum runner_event fail(struct runner *runner, enum runner_event event, const char *what,
                              struct error *error) {
    read_errors(runner);
    size_t length = runner->tail_length;
    while (length && runner->tail[length - 1] == '\n')
        length--;
    error_set(error, ERROR_FAILED, "%s %s%s%s%.*s", runner->title, what,
              runner->open ? "" : " while starting", length ? ": " : "", (int)length, runner->tail);
    text_scrub(error->message, true);
    return event;
}

static enum runner_event report_death(struct runner *runner, struct error *error) {
    char what[96] = "closed its output";
    int status = 0;
    if (process_wait(&runner->process, patience(), &status)) {
        if (WIFSIGNALED(status))
            snprintf(what, sizeof what, "died of signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
        else
            snprintf(what, sizeof what, "exited with status %d", WEXITSTATUS(status));
    }
    return fail(runner, RUNNER_DIED, what, error);
}

static enum runner_event take_line(struct runner *runner, const char *line, size_t length,
                                   json_t **answer, struct error *error) {
    /* A wrapper script or a site module can print before the runner takes over its stdout. */
    if (line[0] != '{') {
        add_to_tail(runner, line, length + 1);
        return RUNNER_QUIET;
    }
    json_t *value = json_parse(line, length, error);
    if (!value || (runner->open && !runner->busy)) {
        json_decref(value);
        add_to_tail(runner, line, length);
        return fail(runner, RUNNER_DIED, "wrote a line that is no answer", error);
    }
    if (json_object_get(value, "running")) {
        runner->candidate = json_get_int(value, "running", -1);
        runner->building_since = json_get_bool(value, "building") ? clock_now() : 0;
        allow(runner, runner->building_since ? runner->build_seconds : runner->candidate_seconds);
    } else if (runner->open) {
        runner->busy = false;
        *answer = value;
        return RUNNER_ANSWERED;
    } else if (text_equal(json_get_string(value, "status", NULL), "ok")) {
        runner->open = true;
        runner->warning = xstrdup(json_get_string(value, "warning", NULL));
        allow(runner, runner->request_seconds);
    } else {
        error_set(error, ERROR_FAILED, "%s",
                  json_get_string(value, "message", "the runner could not open the card"));
        text_scrub(error->message, true);
        *answer = value;
        return RUNNER_REFUSED;
    }
    json_decref(value);
    return RUNNER_QUIET;
}

static enum runner_event take_lines(struct runner *runner, json_t **answer, struct error *error) {
    struct text *text = &runner->incoming;
    enum runner_event event = RUNNER_QUIET;
    size_t start = 0;
    while (event == RUNNER_QUIET && runner->searched < text->length) {
        char *end = memchr(text->data + runner->searched, '\n', text->length - runner->searched);
        runner->searched = end ? (size_t)(end - text->data) + 1 : text->length;
        if (!end)
            break;
        event = take_line(runner, text->data + start, runner->searched - 1 - start, answer, error);
        start = runner->searched;
    }
    if (start) {
        memmove(text->data, text->data + start, text->length - start + 1);
        text->length -= start;
        runner->searched -= start;
    }
    return event;
}

enum runner_event runner_advance(struct runner *runner, json_t **answer, struct error *error) {
    *answer = NULL;
    flush(runner);
    read_errors(runner);
    char buffer[READ_BYTES];
    ssize_t count = read(runner->process.output, buffer, sizeof buffer);
    if (count > 0)
        text_add(&runner->incoming, buffer, (size_t)count);
    enum runner_event event = take_lines(runner, answer, error);
    if (event != RUNNER_QUIET)
        return event;
    if (count == 0)
        return report_death(runner, error);
    if (runner->incoming.length > LINE_MAX_BYTES)
        return fail(runner, RUNNER_DIED, "wrote a line of more than 64 MB", error);
    if ((runner->open && !runner->busy) ||
        clock_now() - runner->waiting_since <= runner->allowed_seconds)
        return RUNNER_QUIET;
    char what[64];
    snprintf(what, sizeof what, "gave no answer in %.4g s", runner->allowed_seconds);
    return fail(runner, RUNNER_TIMED_OUT, what, error);
}

double runner_building_seconds(const struct runner *runner) {
    return runner->building_since ? clock_now() - runner->building_since : 0;
}

const char *runner_warning(const struct runner *runner) {
    return runner->warning;
}

bool runner_is_open(const struct runner *runner) {
    return runner->open;
}

int64_t runner_candidate(const struct runner *runner) {
    return runner->candidate;
}

static uint64_t resident_bytes(pid_t pid) {
    char *sizes = sysfs_read("/proc/%d/statm", (int)pid);
    const char *second = sizes ? strchr(sizes, ' ') : NULL;
    uint64_t pages = second ? strtoull(second, NULL, 10) : 0;
    free(sizes);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t runner_memory_growth(struct runner *runner) {
    double now = clock_now();
    if (now - runner->resident_read_at >= MEMORY_READ_SECONDS) {
        runner->resident_read_at = now;
        runner->resident = resident_bytes(runner->process.pid);
        if (!runner->first_resident)
            runner->first_resident = runner->resident;
    }
    return runner->resident > runner->first_resident ? runner->resident - runner->first_resident
                                                     : 0;
}
