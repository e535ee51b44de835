#include "coordinator/service/submission.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/release/release.h"
#include "coordinator/release/devices.h"
#include "db/campaigns.h"
#include "db/rechecks.h"
#include "db/releases.h"
#include "engine/vllm/backends.h"

#include <glib.h>
#include <string.h>

enum {
    MAX_JOBS = 64,
    MAX_SERVE_WORDS = 64,
    MAX_ENVIRONMENTS = 64,
    MAX_THRESHOLD = 100,
};

static const struct {
    const char *key, *fallback, *choices;
    size_t max_bytes;
} texts[] = {
    {"mode", "tune", "tune|recheck", 16},
    {"strategy", "model", "model|random|exhaustive", 16},
    {"name", "campaign", NULL, 255},
    {"channel", DEFAULT_CHANNEL, NULL, MAX_CHANNEL_BYTES},
    {"pool", "", NULL, 255},
    {"device", NULL, NULL, 255},
    {"environment", NULL, NULL, 255},
    {"by", NULL, NULL, 1024},
};

static const struct {
    const char *key;
    int64_t least, most; /* the least is the default */
} numbers[] = {
    {"priority", 1, 100},
    {"seed", 0, INT32_MAX},
    {"budget", 0, 1000000},
};

static const double MAX_TIME_LIMIT_SECONDS = 1e7;

static bool read_texts(const json_t *arguments, json_t *request, struct error *error) {
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        const json_t *given = json_object_get(arguments, texts[i].key);
        const char *text = given ? json_string_value(given) : texts[i].fallback;
        if (given && (!text || !*text || strlen(text) > texts[i].max_bytes))
            return error_set(error, ERROR_INPUT, "a campaign's %s must be a text of 1 to %zu bytes",
                             texts[i].key, texts[i].max_bytes);
        if (texts[i].choices && !text_is_choice(text, texts[i].choices))
            return error_set(error, ERROR_INPUT, "a campaign's %s must be one of %s", texts[i].key,
                             texts[i].choices);
        if (text)
            json_object_set_new(request, texts[i].key, json_text(text));
    }
    return true;
}

static bool read_numbers(const json_t *arguments, json_t *request, struct error *error) {
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        const json_t *given = json_object_get(arguments, numbers[i].key);
        int64_t value = numbers[i].least;
        if (given &&
            (!json_to_int(given, &value) || value < numbers[i].least || value > numbers[i].most))
            return error_set(error, ERROR_INPUT, "a campaign's %s must be from %lld to %lld",
                             numbers[i].key, (long long)numbers[i].least,
                             (long long)numbers[i].most);
        json_object_set_new(request, numbers[i].key, json_integer(value));
    }
    const json_t *given = json_object_get(arguments, "time_limit");
    double limit = json_number_value(given);
    if ((given && !json_is_number(given)) || limit < 0 || limit > MAX_TIME_LIMIT_SECONDS)
        return error_set(error, ERROR_INPUT, "a campaign's time_limit must be from 0 to %.0f",
                         MAX_TIME_LIMIT_SECONDS);
    json_object_update_new(request, json_pack("{sf sb sb}", "time_limit", limit, "retune",
                                              json_get_bool(arguments, "retune"), "followed",
                                              json_get_bool(arguments, "followed")));
    return true;
}

static json_t *new_array_copy(const json_t *object, const char *key) {
    json_t *array = json_array();
    json_array_extend(array, json_object_get(object, key));
    return array;
}

static bool check_size(const json_t *jobs, struct error *error) {
    size_t cells = 0, i, k;
    const json_t *job, *problem;
    json_array_foreach (jobs, i, job) {
        const json_t *problems = json_object_get(job, "problems");
        bool empty = json_array_size(problems) == 0;
        json_array_foreach (problems, k, problem) {
            size_t batches = json_array_size(json_object_get(problem, "batches"));
            cells += batches;
            empty |= batches == 0;
        }
        if (empty)
            return error_set(error, ERROR_INPUT, "each job needs problems, each with batch sizes");
    }
    if (cells > MAX_CAMPAIGN_CELLS)
        return error_set(error, ERROR_INPUT,
                         "the campaign has %zu cells, and the limit is %d; split it", cells,
                         MAX_CAMPAIGN_CELLS);
    return (cells > 0 && json_array_size(jobs) <= MAX_JOBS) ||
           error_set(error, ERROR_INPUT, "a campaign tunes 1 to %d kernels", MAX_JOBS);
}

static json_t *read_problem(const struct kernel *kernel, const json_t *given, struct error *error) {
    json_t *batches = json_object_get(given, "batches");
    size_t index;
    const json_t *batch;
    json_array_foreach (batches, index, batch) {
        if (json_integer_value(batch) < 1 || json_integer_value(batch) > MAX_DIMENSION) {
            error_set(error, ERROR_INPUT, "a batch size must be from 1 to %d", MAX_DIMENSION);
            return NULL;
        }
    }
    json_t *problem = kernel_problem(kernel, json_object_get(given, "problem"), error);
    return problem ? json_pack("{so sO so}", "problem", problem, "batches", batches, "uses",
                               new_array_copy(given, "uses"))
                   : NULL;
}

/* Which backend will serve it is not known yet, so one that takes the lists is enough. */
static bool check_space(const struct kernel *kernel, const json_t *space, struct error *error) {
    static const char *const backends[] = {"cpu", "rocm", "cuda", "xpu"};
    if (!json_is_object(space))
        return error_set(error, ERROR_INPUT, "a job's space must be an object of lists");
    bool ok = false;
    for (size_t i = 0; !ok && i < ARRAY_LENGTH(backends); i++) {
        struct kernel_rules *rules = kernel_rules_new(kernel, backends[i], space, error);
        ok = rules != NULL;
        kernel_rules_free(rules);
    }
    return ok;
}

static json_t *hash_of(json_t *value) {
    char hash[HASH_TEXT_SIZE];
    hash_json(value, hash);
    json_decref(value);
    return json_string(hash);
}

/* A recheck meets a built-in kernel as it is today. */
static struct kernel *job_kernel(const json_t *given, bool recheck, struct error *error) {
    if (recheck && json_get_bool(given, "built_in"))
        return kernel_open(json_get_string(given, "kernel", ""), error);
    return kernel_from_files(json_object_get(given, "files"), error);
}

static json_t *read_job(const json_t *given, const json_t *request, struct error *error) {
    static const char *const settings[] = {"mode", "seed", "budget", "strategy", "traffic", NULL};
    struct kernel *kernel = job_kernel(given, json_object_get(request, "release") != NULL, error);
    json_t *space = json_object_get(given, "space"), *problems = json_array(), *job = NULL;
    space = space ? json_incref(space) : json_object();
    bool ok = kernel && check_space(kernel, space, error);
    size_t index;
    const json_t *problem;
    json_array_foreach (json_object_get(given, "problems"), index, problem)
        ok = ok && json_array_append_new(problems, read_problem(kernel, problem, error)) == 0;
    if (ok)
        job = json_pack(
            "{ss ss sb sO sO sO so}", "kernel", kernel->name, "kernel_hash", kernel->hash,
            "built_in", json_get_bool(given, "built_in"), "files", kernel->files, "space", space,
            "problems", problems, "settings_hash",
            hash_of(json_pack("[s O o]", kernel->hash, space, json_pick(request, settings))));
    json_decref(problems);
    json_decref(space);
    kernel_free(kernel);
    return job;
}

static bool add_job(json_t *jobs, json_t *job, struct error *error) {
    if (json_array_append_new(jobs, job) != 0)
        return false;
    const char *name = json_get_string(job, "kernel", "");
    for (size_t i = 0; i + 1 < json_array_size(jobs); i++)
        if (text_equal(name, json_get_string(json_array_get(jobs, i), "kernel", "")))
            return error_set(error, ERROR_INPUT, "two kernels of the campaign are called %s", name);
    return true;
}

static bool read_gate(const json_t *arguments, int64_t release, json_t *request,
                      struct error *error) {
    const json_t *after = json_object_get(arguments, "after");
    bool sound = json_array_size(after) < MAX_ENVIRONMENTS && (!after || json_is_array(after));
    for (size_t i = 0; i < json_array_size(after); i++) {
        json_int_t campaign = json_integer_value(json_array_get(after, i));
        sound &= campaign > 0 && campaign <= INT32_MAX;
    }
    if (!sound)
        return error_set(error, ERROR_INPUT, "a recheck follows fewer than %d campaigns, by number",
                         MAX_ENVIRONMENTS);
    double threshold = json_get_real(arguments, "threshold", 0);
    if (threshold < 0 || threshold > MAX_THRESHOLD)
        return error_set(error, ERROR_INPUT, "a recheck's threshold must be from 0 to %d",
                         MAX_THRESHOLD);
    int64_t since = json_get_int(arguments, "since", 0);
    if (since < 0 || since > release)
        return error_set(error, ERROR_INPUT,
                         "--since must be at most %lld, the release that is checked",
                         (long long)release);
    json_object_update_new(request,
                           json_pack("{sO* so* so* so*}", "after", after, "threshold",
                                     threshold > 0 ? json_real(threshold) : NULL, "since",
                                     since ? json_integer(since) : NULL, "dry_run",
                                     json_get_bool(arguments, "dry_run") ? json_true() : NULL));
    return true;
}

/* Settles the request's release, device and channel, and gives the release's jobs. */
static json_t *jobs_to_recheck(struct db *db, const json_t *arguments, json_t *request,
                               struct error *error) {
    int64_t release = json_get_int(arguments, "release", 0);
    const char *channel = json_get_string(request, "channel", "");
    if (!release &&
        !devices_release(db, json_get_string(request, "device", NULL), channel, &release, error))
        return NULL;
    if (!release) {
        error_set(error, ERROR_INPUT, "channel \"%s\" has no release to recheck", channel);
        return NULL;
    }
    struct arena arena = {0};
    struct release_heading heading;
    json_t *jobs = NULL;
    bool found = db_release_heading(db, release, &arena, &heading, error);
    if (found && !heading.measured) {
        error_set(error, ERROR_INPUT,
                  "release %lld has only imported entries; `tune` measures them as it searches",
                  (long long)release);
    } else if (found && read_gate(arguments, release, request, error)) {
        json_object_set_new(request, "release", json_integer(release));
        json_object_set_new(request, "device", json_string(heading.device_model));
        json_object_set_new(request, "channel", json_string(heading.channel));
        if (!json_object_get(arguments, "problems"))
            json_object_set_new(request, "models", db_release_models(db, release, error));
        jobs = db_recheck_jobs(db, release, json_object_get(arguments, "problems"), error);
    }
    if (jobs && json_array_size(jobs) == 0) {
        error_set(error, ERROR_INPUT,
                  "release %lld has measured none of these shapes; give the --tp and other flags "
                  "that they were tuned with",
                  (long long)release);
        g_clear_pointer(&jobs, json_decref);
    }
    arena_clear(&arena);
    return jobs;
}

/* The name, the priority and the time limit may change from one run of a command to the next. */
static json_t *request_hash(const json_t *request, const json_t *jobs) {
    static const char *const identity[] = {"channel", "pool",        "device",  "retune",
                                           "release", "serve_flags", "dry_run", "threshold",
                                           "since",   "environment", "after",   NULL};
    return hash_of(json_pack("[o O]", json_pick(request, identity), jobs));
}

static void read_serve_flags(const json_t *given, json_t *request) {
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(given) && i < MAX_SERVE_WORDS; i++)
        if (json_is_string(json_array_get(given, i)))
            g_ptr_array_add(words, (char *)json_string_value(json_array_get(given, i)));
    json_t *flags = backend_kernel_flags((const char *const *)words->pdata, words->len);
    if (json_array_size(flags))
        json_object_set(request, "serve_flags", flags);
    json_decref(flags);
}

json_t *submission_run(struct db *db, const json_t *arguments, struct error *error) {
    json_t *request = json_pack("{so}", "models", new_array_copy(arguments, "models"));
    json_t *given = NULL, *jobs = json_array(), *answer = NULL, *job;
    read_serve_flags(json_object_get(arguments, "serve_flags"), request);
    if (json_array_size(json_object_get(arguments, "traffic")))
        json_object_set(request, "traffic", json_object_get(arguments, "traffic"));
    if (read_texts(arguments, request, error) && read_numbers(arguments, request, error))
        given = text_equal(json_get_string(request, "mode", ""), "recheck")
                    ? jobs_to_recheck(db, arguments, request, error)
                    : new_array_copy(arguments, "jobs");
    bool ok = given && check_size(given, error);
    size_t index;
    json_array_foreach (given, index, job)
        ok = ok && add_job(jobs, read_job(job, request, error), error);
    if (ok) {
        json_t *hash = request_hash(request, jobs);
        answer = db_campaign_submit(db, json_string_value(hash), request, jobs, error);
        json_decref(hash);
    }
    json_decref(jobs);
    json_decref(given);
    json_decref(request);
    return answer;
}
