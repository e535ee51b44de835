#include "worker/task/jobs.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/kernel/released.h"

#include <stdlib.h>
#include <string.h>

static const double JOB_MEMORY_SECONDS = 3600;

static void release(struct job *job) {
    kernel_free(job->kernel);
    free(job->kernel_folder);
}

void jobs_free(struct jobs *jobs) {
    for (size_t i = 0; i < jobs->count; i++)
        release(&jobs->items[i]);
    free(jobs->items);
    *jobs = (struct jobs){0};
}

static struct job *find(const struct jobs *jobs, uint64_t id) {
    for (size_t i = 0; i < jobs->count; i++)
        if (jobs->items[i].id == id)
            return &jobs->items[i];
    return NULL;
}

const struct job *jobs_find(const struct jobs *jobs, uint64_t id) {
    return find(jobs, id);
}

/* A campaign that 0.1.0 submitted names the kernel by the hash that it had then. The built-in
 * Triton kernels are the engine's own, whose source has not changed with ours. */
static bool was_known_as(const struct kernel *kernel, const char *hash) {
    struct kernel *released = kernel_released(kernel->name);
    bool known =
        released && text_equal(released->hash, hash) && text_equal(kernel->runner, "triton");
    kernel_free(released);
    return known;
}

/* The name comes from the network, so it is never tried as a path. */
static struct kernel *open_built_in(const Wire__Survey *survey, struct error *why) {
    json_t *names = kernel_built_in_names();
    bool known = json_contains_text(names, survey->kernel);
    json_decref(names);
    if (!known) {
        error_set(why, ERROR_INPUT, "this worker (tunefleet %s) has no built-in kernel %s",
                  TUNEFLEET_VERSION, survey->kernel);
        return NULL;
    }
    struct kernel *kernel = kernel_open(survey->kernel, why);
    if (!kernel || text_equal(kernel->hash, survey->kernel_hash) ||
        was_known_as(kernel, survey->kernel_hash))
        return kernel;
    error_set(why, ERROR_INPUT,
              "the kernel %s of this worker (tunefleet %s) differs from the campaign's; install "
              "one release on every host",
              survey->kernel, TUNEFLEET_VERSION);
    kernel_free(kernel);
    return NULL;
}

static struct kernel *open_received(const Wire__Survey *survey,
                                    const struct worker_settings *settings, struct error *why) {
    if (!settings->allow_kernel_code) {
        error_set(why, ERROR_DENIED,
                  "%s is not built in; start the worker with --allow-kernel-code to let it run "
                  "the code that campaigns send",
                  survey->kernel);
        return NULL;
    }
    json_t *files = json_parse(survey->kernel_files_json, strlen(survey->kernel_files_json), why);
    struct kernel *kernel = files ? kernel_from_files(files, why) : NULL;
    json_decref(files);
    if (!kernel || text_equal(kernel->hash, survey->kernel_hash))
        return kernel;
    error_set(why, ERROR_INPUT, "the files of the kernel %s do not match their hash",
              survey->kernel);
    kernel_free(kernel);
    return NULL;
}

const struct job *jobs_accept(struct jobs *jobs, const Wire__Survey *survey,
                              const struct worker_settings *settings, struct cache *cache,
                              struct error *why) {
    bool received = survey->kernel_files_json != NULL;
    struct kernel *kernel =
        received ? open_received(survey, settings, why) : open_built_in(survey, why);
    if (!kernel)
        return NULL;
    char *folder = received ? cache_store_kernel(cache, kernel, why) : xstrdup(kernel->folder);
    if (!folder) {
        kernel_free(kernel);
        return NULL;
    }
    struct job *job = find(jobs, survey->job);
    if (!job)
        job = ARRAY_APPEND(jobs->items, jobs->count);
    release(job);
    *job = (struct job){.id = survey->job,
                        .kernel = kernel,
                        .kernel_folder = folder,
                        .kind = runner_kind_named(kernel->runner),
                        .live_at = clock_now()};
    return job;
}

void jobs_keep(struct jobs *jobs, const Wire__Pulse *pulse) {
    double now = clock_now();
    for (size_t i = 0; i < pulse->n_jobs; i++) {
        struct job *job = find(jobs, pulse->jobs[i]);
        if (job)
            job->live_at = now;
    }
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        if (now - jobs->items[i].live_at < JOB_MEMORY_SECONDS)
            jobs->items[kept++] = jobs->items[i];
        else
            release(&jobs->items[i]);
    }
    jobs->count = kept;
}

bool jobs_suit_card(enum runner_kind kind, const struct device *device, struct error *why) {
    if (kind != RUNNER_TRITON || !text_equal(device->backend, "cpu") ||
        text_equal(getenv("TRITON_INTERPRET"), "1"))
        return true;
    return error_set(why, ERROR_INPUT,
                     "a Triton kernel needs a GPU, and this worker has only the CPU (`tunefleet "
                     "doctor` looks for cards; the native kernels run anywhere)");
}
