#include "worker/daemon/worker.h"
#include "cli/command.h"
#include "cli/scope.h"
#include "cli/session.h"
#include "cli/targets/targets.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "worker/doctor/drivers.h"

#include <stdlib.h>
#include <string.h>

enum {
    MEGABYTE = 1 << 20
};

static const struct option_spec worker_options[] = {
    {"pool", OPTION_TEXT, "NAME", "serve only the campaigns that name this pool",
     .from_environment = true},
    {"devices", OPTION_TEXT, "LIST",
     "cards to use: indices, UUIDs, backends or \"integrated\" (default: every discrete GPU, else "
     "the CPU)",
     .from_environment = true},
    {"host-name", OPTION_TEXT, "NAME", "the name to report, in place of the host's own",
     .from_environment = true},
    {"vllm", OPTION_TEXT, "PATH", "vLLM's source or unpacked wheel (default: the installed one)",
     .from_environment = true},
    {"python", OPTION_TEXT, "PATH", "the Python that has torch and Triton (default: python3)",
     .from_environment = true},
    {"compile-slots", OPTION_INT, "N", "compiles at a time (default: one a core)", .min = 1,
     .max = 1024, .from_environment = true},
    {"cache", OPTION_TEXT, "DIR", "where compiled binaries are kept (default: STATE/cache)",
     .from_environment = true},
    {"cache-limit", OPTION_REAL, "MB", "the size of the cache", "4096", .min = 0, .max = 1e9,
     .from_environment = true},
    {"allow-kernel-code", OPTION_FLAG, NULL,
     "run kernels that are not built in; their code gets this worker's rights",
     .from_environment = true},
    {"preload", OPTION_TEXT, "KERNEL", "start this kernel's runners at once", .repeats = true,
     .from_environment = true},
    {"alive-file", OPTION_TEXT, "FILE", "touch this file every second, for a liveness probe",
     .from_environment = true},
    {"start-timeout", OPTION_REAL, "SECONDS", "for a runner to start, plan or set up a cell", "300",
     .min = 0.1, .max = 86400, .from_environment = true},
    {"compile-timeout", OPTION_REAL, "SECONDS", "for one compile", "300", .min = 0.1, .max = 3600,
     .from_environment = true},
    {"trial-timeout", OPTION_REAL, "SECONDS",
     "for one candidate, before it counts as hung (default: 60 on a GPU, 300 on a CPU)", .min = 0.1,
     .max = 86400, .from_environment = true},
    {"idle-timeout", OPTION_REAL, "SECONDS", "stop idle runners, which frees the card's memory",
     "300", .min = 0.1, .max = 1e9, .from_environment = true},
    {"quarantine", OPTION_REAL, "SECONDS",
     "until a quarantined card is first tested again; the pause then doubles", "60", .min = 0.1,
     .max = 1e9, .from_environment = true},
    {"runner-growth", OPTION_REAL, "MB",
     "replace a measuring runner whose memory has grown by this much, and a compiling one at a "
     "quarter",
     "4096", .min = 1, .max = 1e9, .from_environment = true},
    {0},
};

static bool check_settings(const struct worker_settings *settings, struct error *error) {
    const struct runner_settings *runner = &settings->runner;
    if (!settings->coordinator)
        return error_set(error, ERROR_INPUT,
                         "a worker needs --coordinator ENDPOINT, such as tcp://HOST:PORT");
    if (runner->vllm && !folder_exists(runner->vllm))
        return error_set(error, ERROR_INPUT, "--vllm %s is not a folder", runner->vllm);
    const char *names[] = {settings->host_name, settings->pool};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (names[i] && (strlen(names[i]) > 200 || !text_is_utf8(names[i], strlen(names[i]))))
            return error_set(error, ERROR_INPUT,
                             "--host-name and --pool take at most 200 bytes of UTF-8");
    return true;
}

static bool run(const struct options *options, struct error *error) {
    log_set_daemon("worker");
    char *cards;
    if (!scope_local_cards(options, &cards, error))
        return false;
    char *state = session_state_folder(options);
    char *cache = options_given(options, "cache") ? xstrdup(options_text(options, "cache"))
                                                  : xasprintf("%s/cache", state);
    size_t preload_count = options_count(options, "preload");
    const char **preload = xcalloc(preload_count + 1, sizeof *preload);
    for (size_t i = 0; i < preload_count; i++)
        preload[i] = options_at(options, "preload", i);
    struct worker_settings settings = {
        .coordinator = options_text(options, "coordinator"),
        .key_file = options_text(options, "key"),
        .pool = options_text(options, "pool"),
        .devices = cards,
        .host_name = options_text(options, "host-name"),
        .alive_file = options_text(options, "alive-file"),
        .cache_folder = cache,
        .cache_bytes = (uint64_t)(options_real(options, "cache-limit") * MEGABYTE),
        .compile_slots = (unsigned)options_int(options, "compile-slots"),
        .allow_kernel_code = options_given(options, "allow-kernel-code"),
        .preload = preload,
        .preload_count = preload_count,
        .accept_cards = drivers_accept_cards,
        .runner = {.python = options_text(options, "python"),
                   .vllm = options_text(options, "vllm"),
                   .start_seconds = options_real(options, "start-timeout")},
        .compile_seconds = options_real(options, "compile-timeout"),
        .trial_seconds = options_real(options, "trial-timeout"),
        .idle_seconds = options_real(options, "idle-timeout"),
        .quarantine_seconds = options_real(options, "quarantine"),
        .runner_growth_bytes = (uint64_t)(options_real(options, "runner-growth") * MEGABYTE),
    };
    bool served = targets_check_python(options, error) && check_settings(&settings, error) &&
                  worker_run(&settings, error);
    free(preload);
    free(cache);
    free(state);
    free(cards);
    return served;
}

const struct command command_worker = {
    .name = "worker",
    .section = SECTION_CLUSTER,
    .place = 3,
    .common = {.obeyed = "state|coordinator|key|device", .without_effect = "db|channel|json"},
    .summary = "compile, time and validate candidates on this host's cards",
    .example = "worker --coordinator tcp://head:7070 --key worker.key",
    .tables = {worker_options},
    .run = run,
};
