/* The requests that launch nothing: survey, plan and compile. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/session.h"

static struct call *call_for(const struct manifest *manifest, const json_t *cell,
                             const json_t *config, struct fault *fault) {
    struct error error;
    json_t *scope = manifest_scope(manifest, json_object_get(cell, "problem"),
                                   json_get_int(cell, "batch", 0), &error);
    struct call *call = scope ? call_new(manifest, scope, config, &error) : NULL;
    if (!call)
        fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    json_decref(scope);
    return call;
}

static json_t *default_config(const struct session *session, const struct manifest *manifest,
                              struct fault *fault) {
    struct error error;
    json_t *config = manifest_default(manifest, session->target.backend, &error);
    if (!config)
        fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    return config;
}

/* Cells for which the default needs the same binaries share those of other configs too. */
static json_t *survey_cell(const struct call *call) {
    json_t *recipes = json_object();
    char hash[HASH_TEXT_SIZE];
    for (size_t i = 0; i < call->stage_count; i++) {
        hash_json(call->stages[i].recipe, hash);
        if (call->stages[i].tuned)
            json_object_set_new(recipes, hash, json_true());
    }
    hash_json(recipes, hash);
    size_t count = json_object_size(recipes);
    json_decref(recipes);
    return json_pack("{s:s, s:i}", "specialisation", hash, "binaries", count ? (int)count : 1);
}

bool request_survey(struct session *session, const struct manifest *manifest, const json_t *request,
                    json_t *answer, struct fault *fault) {
    json_t *config = default_config(session, manifest, fault);
    json_t *plans = json_array();
    const json_t *cells = json_object_get(request, "cells");
    bool ok = config != NULL;
    for (size_t i = 0; ok && i < json_array_size(cells); i++) {
        struct call *call = call_for(manifest, json_array_get(cells, i), config, fault);
        ok = call != NULL;
        if (ok)
            json_array_append_new(plans, survey_cell(call));
        call_free(call);
    }
    json_object_set(answer, "toolchain", session->toolchain);
    json_object_set_new(answer, "timing", json_string(session->device->backend->timing));
    json_object_set_new(answer, "simulated", json_boolean(session->device->simulated));
    json_object_set_new(answer, "plans", plans);
    json_decref(config);
    return ok;
}

/* All that a call does beside running its binaries' code. */
static json_t *describe_launches(const struct call *call) {
    json_t *facts = json_array();
    for (const struct call_stage *stage = call->stages; stage < call->stages + call->stage_count;
         stage++) {
        json_array_append(facts, json_object_get(stage->recipe, "local"));
        for (size_t i = 0; i < ARRAY_LENGTH(stage->groups); i++)
            json_array_append_new(facts, json_integer((json_int_t)stage->groups[i]));
        for (size_t i = 0; i < stage->argument_count; i++)
            json_array_append_new(facts, json_integer(stage->arguments[i].value.integer));
    }
    char hash[HASH_TEXT_SIZE];
    hash_json(facts, hash);
    json_decref(facts);
    return json_string(hash);
}

/* Adds the {key: recipe} of a config on the trial's cell. `launches` may be NULL. */
static bool add_binaries(const struct session *session, const struct manifest *manifest,
                         const json_t *trial, const json_t *config, json_t *recipes,
                         json_t **launches, struct fault *fault) {
    struct call *call = call_for(manifest, trial, config, fault);
    if (!call)
        return false;
    for (size_t i = 0; i < call->stage_count; i++) {
        char key[HASH_TEXT_SIZE];
        session_key(session, manifest, call->stages[i].recipe, key);
        json_object_set(recipes, key, call->stages[i].recipe);
    }
    if (launches)
        *launches = describe_launches(call);
    call_free(call);
    return true;
}

static json_t *plan_trial(const struct session *session, const struct manifest *manifest,
                          const json_t *trial, const json_t *reference, json_t *all_recipes) {
    struct fault fault;
    json_t *recipes = json_object();
    const json_t *config = json_object_get(trial, "config");
    json_t *result, *launches = NULL;
    if (!json_is_object(config) ||
        (add_binaries(session, manifest, trial, config, recipes, &launches, &fault) &&
         (!reference ||
          add_binaries(session, manifest, trial, reference, recipes, NULL, &fault)))) {
        result = json_pack("{s:s, s:O*, s:[]}", "status", "ok", "launch", launches, "binaries");
        for (void *at = json_object_iter(recipes); at; at = json_object_iter_next(recipes, at))
            json_array_append_new(json_object_get(result, "binaries"),
                                  json_string(json_object_iter_key(at)));
        json_object_update(all_recipes, recipes);
    } else {
        result = session_failure(&fault);
    }
    json_decref(recipes);
    json_decref(launches);
    return result;
}

bool request_plan(struct session *session, const struct manifest *manifest, const json_t *request,
                  json_t *answer, struct fault *fault) {
    /* Where the default's output is the reference, every trial needs its binaries too. */
    json_t *reference = NULL;
    if (!manifest->operation && !(reference = default_config(session, manifest, fault)))
        return false;
    json_t *results = json_array();
    json_t *recipes = json_object();
    size_t index;
    json_t *trial;
    json_array_foreach (json_object_get(request, "trials"), index, trial) {
        json_array_append_new(results, plan_trial(session, manifest, trial, reference, recipes));
    }
    json_object_set_new(answer, "trials", results);
    json_object_set_new(answer, "recipes", recipes);
    json_decref(reference);
    return true;
}

bool request_compile(struct session *session, const struct manifest *manifest,
                     const json_t *request, json_t *answer, struct fault *fault) {
    struct backend_build build;
    struct error error;
    const char *folder = json_get_string(request, "folder", NULL);
    if (!folder)
        return fault_set(fault, TRIAL_UNSUPPORTED, "compile needs a \"folder\"");
    if (!call_build(manifest, json_object_get(request, "recipe"), &build, &error))
        return fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    /* SPIR-V gets its registers when it is loaded; machine code shows them itself. */
    const char *file = session->device->backend->code_file(session->device);
    json_object_update_new(answer, json_pack("{s:s, s:i}", "code", file, "settings",
                                             text_equal(file, "kernel.spv") ? build.registers : 0));
    return session->device->backend->compile(session->device, &build, folder, fault);
}
