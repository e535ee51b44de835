#include "coordinator/release/compose.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "coordinator/release/render.h"
#include "db/releases.h"
#include "engine/vllm/name.h"

#include <stdlib.h>
#include <string.h>

struct composer {
    struct db *db;
    const struct draft *draft;
    json_t *environments;
    json_t *manifests;
    json_t *files, *flipped; /* for `db_draft_put_files` */
};

json_t *entry_environment(const json_t *entry, const json_t *environments) {
    return json_get_by_id(environments, json_get_int(entry, "environment", 0));
}

json_t *problem_entries(const json_t *problem, const json_t *entries) {
    return json_get_by_id(entries, json_get_int(problem, "problem_id", 0));
}

const json_t *entry_manifest(struct db *db, const json_t *entry, json_t *cache,
                             struct error *error) {
    const char *hash = json_get_string(entry, "kernel_hash", "");
    if (!json_object_get(cache, hash)) {
        json_t *files = db_kernel_files(db, hash, error);
        if (!files)
            return NULL;
        /* Not through kernel.h: a release outlives the rules by which its kernel was accepted. */
        const char *text = json_get_string(files, "kernel.json", "{}");
        json_t *manifest = json_parse(text, strlen(text), error);
        json_decref(files);
        if (!manifest)
            return NULL;
        json_object_set_new(cache, hash, manifest);
    }
    return json_object_get(cache, hash);
}

/* The entry whose kernel source the file follows: the one just decided, else one that is there. */
static const json_t *leading_entry(const json_t *entries, int64_t decision) {
    const json_t *leader = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        int64_t id = json_get_int(entry, "decision", 0);
        if (decision ? id == decision
                     : json_get_bool(entry, "in_file") && id > json_get_int(leader, "decision", 0))
            leader = entry;
    }
    return leader;
}

static bool same_source(const json_t *left, const json_t *right) {
    return json_get_bool(left, "simulated") == json_get_bool(right, "simulated") &&
           text_equal(json_get_string(left, "source_hash", NULL),
                      json_get_string(right, "source_hash", NULL));
}

/* vLLM's names are for its own Triton kernels, timed on a real card. */
static const char *export_rule(const json_t *manifest, const char *kernel,
                               const json_t *environment) {
    bool of_vllm = text_starts_with(kernel, "vllm-") &&
                   text_equal(json_get_string(manifest, "runner", NULL), "triton");
    return of_vllm && !json_get_bool(environment, "simulated")
               ? json_get_string(manifest, "export", "tunefleet")
               : "tunefleet";
}

static char *file_name(struct composer *composer, const json_t *problem, const json_t *leader,
                       struct error *error) {
    const char *kernel = json_get_string(problem, "kernel", "");
    const char *rule = json_get_string(problem, "rule", "");
    const json_t *named = problem;
    if (leader) {
        const json_t *manifest = entry_manifest(composer->db, leader, composer->manifests, error);
        if (!manifest)
            return NULL;
        named = entry_environment(leader, composer->environments);
        rule = export_rule(manifest, kernel, named);
    }
    char *device = xstrdup(json_get_string(named, "device_name", ""));
    /* Our own names need not match anyone's, so no CPU's name is refused for them. */
    if (text_equal(rule, "tunefleet")) {
        if (strlen(device) > VLLM_MAX_DEVICE_NAME)
            device[VLLM_MAX_DEVICE_NAME] = '\0';
        text_scrub(device, false);
        for (char *comma = device; (comma = strchr(comma, ','));)
            *comma = ' ';
    }
    char *name = vllm_file_name(rule, kernel, json_object_get(problem, "problem"), device, error);
    free(device);
    return name;
}

static bool compose_file(struct composer *composer, const json_t *problem, const json_t *entries,
                         struct error *error) {
    const json_t *leader = leading_entry(entries, json_get_int(problem, "decision", 0));
    char *name = file_name(composer, problem, leader, error);
    if (!name)
        return false;
    const json_t *source = entry_environment(leader, composer->environments);
    json_t *included = json_array(), *entry;
    size_t i;
    json_array_foreach (entries, i, entry) {
        const json_t *environment = entry_environment(entry, composer->environments);
        bool belongs = !environment || same_source(environment, source);
        if (belongs)
            json_array_append(included, entry);
        if (belongs != json_get_bool(entry, "in_file"))
            json_array_append(composer->flipped, json_object_get(entry, "cell"));
    }
    json_t *notes = render_notes(json_object_get(problem, "problem"), leader);
    char *content = render_file(included, notes);
    json_array_append_new(composer->files, json_pack("{sO ss ss}", "problem_id",
                                                     json_object_get(problem, "problem_id"), "name",
                                                     name, "content", content));
    free(content);
    free(name);
    json_decref(notes);
    json_decref(included);
    return true;
}

static bool adopt_imports(const struct composer *composer, const json_t *problems,
                          struct error *error) {
    json_t *measured = json_array(), *problem;
    const char *key;
    json_object_foreach ((json_t *)problems, key, problem) {
        const json_t *environment = entry_environment(problem, composer->environments);
        if (environment && !json_get_bool(environment, "simulated"))
            json_array_append(measured, json_object_get(problem, "problem_id"));
    }
    bool ok = db_draft_adopt_imports(composer->db, composer->draft, measured, error);
    json_decref(measured);
    return ok;
}

bool compose_files(struct db *db, const struct draft *draft, const json_t *problems,
                   struct error *error) {
    struct composer composer = {db,
                                draft,
                                db_release_environments(db, draft->release, error),
                                json_object(),
                                json_array(),
                                json_array()};
    json_t *entries = NULL, *problem;
    bool ok = composer.environments && adopt_imports(&composer, problems, error) &&
              (entries = db_release_entries(db, draft->release, error));
    const char *key;
    json_object_foreach ((json_t *)problems, key, problem)
        ok = ok && compose_file(&composer, problem, problem_entries(problem, entries), error);
    ok = ok && db_draft_put_files(db, draft, composer.files, composer.flipped, error);
    json_decref(entries);
    json_decref(composer.environments);
    json_decref(composer.manifests);
    json_decref(composer.files);
    json_decref(composer.flipped);
    return ok;
}
