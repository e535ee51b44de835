#include "cli/campaign/local_fleet.h"

#include "cli/session.h"
#include "cli/targets/targets.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_RESTARTS = 3,
    STOP_SECONDS = 20
};

struct child {
    char **argv;
    size_t word_count;
    char *database_variable; /* not a flag, which would show a password to `ps` */
    struct process process;
    int restarts;
};

struct local_fleet {
    const struct options *options;
    char *endpoint;
    char pool[32];
    struct child worker, coordinator;
};

static void add_word(struct child *child, const char *word) {
    *ARRAY_APPEND(child->argv, child->word_count) = xstrdup(word);
}

static void add_flag(struct child *child, const char *name, const char *value) {
    if (value)
        *ARRAY_APPEND(child->argv, child->word_count) = xasprintf("--%s=%s", name, value);
}

static void begin_command(struct child *child, const char *name, const struct options *options) {
    bool debugging = text_equal(options_text(options, "log-level"), "debug");
    *ARRAY_APPEND(child->argv, child->word_count) = paths_self();
    add_word(child, name);
    add_flag(child, "log-level", debugging ? "debug" : "warning");
}

static bool start_child(struct child *child, struct error *error) {
    const char *environment[] = {
        "TUNEFLEET_KEY", "TUNEFLEET_KEYS", "TUNEFLEET_DEVICE",
        child->database_variable ? child->database_variable : "TUNEFLEET_DB", NULL};
    struct process_options options = {.argv = (const char *const *)child->argv,
                                      .environment = environment,
                                      .death_signal = SIGINT};
    return process_start(&child->process, &options, error);
}

/* The socket has no keys, so its folder must be ours alone. */
static char *private_endpoint(const char *database, struct error *error) {
    char hash[HASH_TEXT_SIZE], *folder = xasprintf("/tmp/tunefleet-%u.sockets", geteuid());
    struct stat status;
    bool ok = folder_create(folder, 0700, error) &&
              ((lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
                status.st_uid == geteuid() && (status.st_mode & 077) == 0) ||
               error_set(error, ERROR_FAILED, "%s is not this user's alone; remove it", folder));
    hash_bytes(database, strlen(database), hash);
    char *endpoint = ok ? xasprintf("ipc://%s/%s", folder, hash) : NULL;
    free(folder);
    return endpoint;
}

static void name_pool(struct local_fleet *fleet) {
    static const char *const flags[] = {"vllm", "python", "devices"};
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_VISIBLE_DEVICES",
                                            "ZE_AFFINITY_MASK"};
    json_t *identity = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
        json_array_append_new(identity, json_text(options_text(fleet->options, flags[i])));
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        json_array_append_new(identity, json_text(getenv(variables[i])));
    char hash[HASH_TEXT_SIZE];
    hash_json(identity, hash);
    snprintf(fleet->pool, sizeof fleet->pool, "local-%.8s", hash);
    json_decref(identity);
}

static bool start_worker(struct local_fleet *fleet, const char *state, const json_t *kernels,
                         bool allow_kernel_code, struct error *error) {
    static const char *const passed_on[] = {"vllm", "python", "devices", "compile-slots"};
    struct child *worker = &fleet->worker;
    begin_command(worker, "worker", fleet->options);
    add_flag(worker, "coordinator", fleet->endpoint);
    add_flag(worker, "pool", fleet->pool);
    add_flag(worker, "state", state);
    for (size_t i = 0; i < ARRAY_LENGTH(passed_on); i++) {
        if (options_given(fleet->options, passed_on[i]))
            add_flag(worker, passed_on[i], options_text(fleet->options, passed_on[i]));
    }
    for (size_t i = 0; i < json_array_size(kernels); i++)
        add_flag(worker, "preload", json_string_value(json_array_get(kernels, i)));
    if (allow_kernel_code)
        add_word(worker, "--allow-kernel-code");
    add_word(worker, NULL);
    return start_child(worker, error);
}

struct local_fleet *local_fleet_start(const struct options *options, const json_t *kernels,
                                      bool allow_kernel_code, struct error *error) {
    if (!targets_check_python(options, error))
        return NULL;
    struct local_fleet *fleet = xcalloc(1, sizeof *fleet);
    fleet->options = options;
    name_pool(fleet);
    char *state = session_state_folder(options);
    char *real_state = folder_require_writable(state, error) ? realpath(state, NULL) : NULL;
    if (real_state) {
        const char *database = options_text(options, "db");
        fleet->endpoint = private_endpoint(database ? database : real_state, error);
    } else {
        error_prefix(error, "choose another state folder with --state");
    }
    bool ok = fleet->endpoint && start_worker(fleet, state, kernels, allow_kernel_code, error);
    free(real_state);
    free(state);
    if (ok)
        return fleet;
    local_fleet_stop(fleet);
    return NULL;
}

bool local_fleet_add_coordinator(struct local_fleet *fleet, const char *database,
                                 struct error *error) {
    struct child *coordinator = &fleet->coordinator;
    coordinator->database_variable = xasprintf("TUNEFLEET_DB=%s", database);
    begin_command(coordinator, "coordinator", fleet->options);
    add_flag(coordinator, "listen", fleet->endpoint);
    add_word(coordinator, NULL);
    return start_child(coordinator, error);
}

const char *local_fleet_pool(const struct local_fleet *fleet) {
    return fleet->pool;
}

static bool supervise(struct child *child, struct error *error) {
    int status = 0;
    if (!process_wait(&child->process, 0, &status))
        return true;
    const char *name = child->argv[1];
    if (WIFEXITED(status) && WEXITSTATUS(status) == 2)
        return error_set(error, ERROR_INPUT, "the %s could not start", name);
    /* A clean exit was asked for, with `drain`. */
    if (status == 0 || child->restarts++ == MOST_RESTARTS)
        return error_set(error, ERROR_FAILED, "the %s has stopped; the same command resumes", name);
    log_warning("the %s died; starting it again", name);
    return start_child(child, error);
}

bool local_fleet_supervise(struct local_fleet *fleet, struct error *error) {
    return supervise(&fleet->worker, error) && supervise(&fleet->coordinator, error);
}

static void stop_child(struct child *child) {
    process_stop(&child->process, SIGINT, STOP_SECONDS);
    for (size_t i = 0; i < child->word_count; i++)
        free(child->argv[i]);
    free(child->argv);
    free(child->database_variable);
}

void local_fleet_stop(struct local_fleet *fleet) {
    if (!fleet)
        return;
    stop_child(&fleet->worker);
    stop_child(&fleet->coordinator);
    free(fleet->endpoint);
    free(fleet);
}
