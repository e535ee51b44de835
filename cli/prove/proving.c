#include "cli/prove/proving.h"

#include "cli/prove/arms.h"
#include "cli/prove/cards.h"
#include "cli/prove/folders.h"
#include "cli/prove/request.h"
#include "cli/prove/rounds.h"
#include "cli/prove/wording.h"
#include "cli/targets/targets.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/model/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROOF_FILE "proof.json"

struct proving {
    const struct options *options;
    const struct selection *selection;
    struct proof *proof;
    struct vllm_install vllm;
    struct cards cards;
    struct folders folders;
};

static bool begin(struct proving *proving, int64_t tp, struct error *error) {
    const struct options *options = proving->options;
    int64_t cards = 0;
    return (proving->proof = request_proof(options, error)) &&
           targets_find_vllm(options, &proving->vllm, error) &&
           bench_count_cards(tp, options_passed_on(options), &cards, error) &&
           cards_find(&proving->cards, options, cards, error);
}

static void end(struct proving *proving) {
    folders_close(&proving->folders);
    cards_free(&proving->cards);
    vllm_install_free(&proving->vllm);
    proof_free(proving->proof);
}

bool prove_check(const struct options *options, struct error *error) {
    struct proving proving = {options};
    const char *logs = options_text(options, "log-dir");
    bool ok = begin(&proving, options_int(options, "tp"), error) &&
              (!logs || folder_require_writable(logs, error) || error_prefix(error, "--log-dir"));
    end(&proving);
    return ok;
}

/* A proof belongs to a release only if that has something for this model and this card. */
static bool attach_release(struct proving *proving, const GArray *files, struct error *error) {
    const struct release_heading *heading = &proving->selection->release->heading;
    const struct device *card = &proving->cards.devices[0];
    struct proof *proof = proving->proof;
    bool this_card = !heading->release || text_equal(card->backend, "cpu") ||
                     layout_same_device(NULL, card->name, heading->device_model);
    proof->release = this_card && proving->selection->shape_count ? heading->release : 0;
    for (size_t i = 0; i < proof->arm_count; i++) {
        if (!text_is_choice(proof->arms[i].kind, "release|triton-tuned"))
            continue;
        if (!this_card)
            return error_set(error, ERROR_FAILED, "release %" PRId64 " is for %s, and this is %s",
                             heading->release, heading->device_model, card->name);
        if (!files->len)
            return error_set(error, ERROR_FAILED,
                             "the %s arm needs a release with files that vLLM reads for %s; "
                             "`tunefleet tune` on a real card or `tunefleet import` makes one",
                             proof->arms[i].label, proof->model);
    }
    return true;
}

static bool add_arms(struct proving *proving, struct bench *bench, struct error *error) {
    struct proof *proof = proving->proof;
    bool ok = true;
    for (size_t i = 0; ok && i < proof->arm_count; i++) {
        struct proof_arm *arm = &proof->arms[i];
        struct arm_serving serving = arm_serving_of(arm->kind, proving->selection, proof);
        arm->flags = g_strjoinv(" ", (char **)serving.flags->pdata);
        for (size_t load = 0; load < proof->load_count; load++)
            proof->loads[load].series[i].predicted_ms = serving.predicted_ms[load];
        ok = bench_add_arm(bench, arm->label, (const char *const *)serving.flags->pdata,
                           serving.tuned, serving.plugin, error);
        g_ptr_array_unref(serving.flags);
    }
    return ok;
}

static bool compare(struct proving *proving, const struct bench_request *request,
                    const GArray *files, struct error *error) {
    struct proof *proof = proving->proof;
    const char *wish = options_text(proving->options, "sharing");
    enum bench_sharing sharing = text_equal(wish, "together")   ? BENCH_TOGETHER
                                 : text_equal(wish, "restarts") ? BENCH_RESTARTS
                                                                : BENCH_AS_THEY_FIT;
    struct bench *bench =
        bench_open(request, (const struct bench_file *)(void *)files->data, files->len, error);
    if (!bench)
        return false;
    proof->real_weights = bench_has_real_weights(bench);
    proof->serve_flags = bench_given_flags(bench);
    bool ok = add_arms(proving, bench, error) && cards_lock(&proving->cards, error) &&
              bench_start(bench, sharing, proving->cards.devices[0].memory_bytes, &proof->together,
                          error) &&
              rounds_run(bench, proof, (size_t)options_int(proving->options, "rounds"), error);
    bench_close(bench);
    return ok;
}

static bool measure(struct proving *proving, const GArray *files, struct error *error) {
    const struct options *options = proving->options;
    const struct proof *proof = proving->proof;
    g_autofree char *config = model_find_config(options_text(options, "model"), error);
    struct model *model = config ? model_open(config, error) : NULL;
    struct bench_request request = {
        .vllm = &proving->vllm,
        .config_path = config,
        .model = model,
        .given_flags = options_passed_on(options),
        .variables = (const char *const *)proving->cards.variables->pdata,
        .tp = proof->tp,
        .ep = json_get_bool(json_array_get(proving->selection->models, 0), "ep"),
        .trust_remote_code = options_given(options, "trust-remote-code"),
        .dtype = options_text(options, "dtype"),
        .max_batched_tokens = options_int(options, "max-num-batched-tokens"),
        .lora_rank = proof->lora_rank,
        .max_loras = proof->max_loras,
        .input_tokens = proof->input_tokens,
        .output_tokens = proof->output_tokens,
        .start_seconds = options_real(options, "start-timeout"),
        .round_seconds = options_real(options, "round-timeout"),
        .scratch = proving->folders.scratch,
        .logs = proving->folders.logs,
    };
    for (size_t i = 0; i < proof->load_count; i++)
        request.most_users = MAX(request.most_users, proof->loads[i].users);
    bool ok = model && compare(proving, &request, files, error);
    model_close(model);
    return ok;
}

static bool store(struct session *session, struct proof *proof, struct error *error) {
    for (size_t i = 0; i < proof->arm_count; i++)
        if (proof->arms[i].fault)
            return error_set(error, ERROR_FAILED, "%s. Nothing was stored", proof->arms[i].fault);
    if (!proof->release)
        return true;
    json_t *answer = session_call(session, "store_proof",
                                  json_pack("{so}", "proof", proof_to_json(proof)), error);
    proof->id = json_get_int(answer, "proof", 0);
    json_decref(answer);
    return answer || error_prefix(error, "the proof was not stored");
}

static bool judge(const struct proof *proof, struct error *error) {
    size_t stock = proof_baseline(proof);
    for (size_t i = 0; text_equal(proof->arms[stock].kind, "stock") && i < proof->arm_count; i++) {
        const struct proof_arm *arm = &proof->arms[i];
        if (!text_equal(arm->kind, "release"))
            continue;
        if (proof_answers_differ(arm))
            return error_set(error, ERROR_FAILED,
                             "%s answers most prompts differently from stock from the first word; "
                             "do not serve it",
                             arm->label);
        for (size_t load = 0; load < proof->load_count; load++) {
            int64_t users = proof->loads[load].users;
            struct proof_comparison compared = proof_compare(proof, &proof->loads[load], i, stock);
            if (compared.verdict == PROOF_SLOWER)
                return error_set(error, ERROR_FAILED,
                                 "%s is slower than stock: %.2fx at %" PRId64 " user%s; keep stock",
                                 arm->label, compared.ratio.median, users,
                                 text_plural((uint64_t)users));
        }
    }
    return true;
}

/* The figures took minutes, so they are shown and kept also if the database is out of reach. */
static bool conclude(struct proving *proving, struct session *session, const char *path,
                     json_t **document, struct error *error) {
    struct proof *proof = proving->proof;
    bool stored = store(session, proof, error);
    *document = proof_to_json(proof);
    struct error unsaved;
    if (!json_write_file(*document, path, &unsaved))
        log_warning("%s", unsaved.message);
    if (!options_given(proving->options, "json")) {
        char took[32];
        proof_print(proof);
        if (proof->id)
            printf("\nStored as proof %" PRId64 " of release %" PRId64 ".", proof->id,
                   proof->release);
        else if (stored)
            printf("\nNot stored: no release has this model on this card.");
        printf("\nIt took %s. The logs and the raw rounds are in %s.\n",
               text_duration(proof->seconds, took), proving->folders.logs);
    }
    return stored && judge(proof, error);
}

static bool run(struct proving *proving, struct session *session, json_t **document,
                struct error *error) {
    double start = clock_now();
    const json_t *model = json_array_get(proving->selection->models, 0);
    if (!begin(proving, json_get_int(model, "tp", 1), error))
        return false;
    struct proof *proof = proving->proof;
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    proof->created_at = g_date_time_format(now, "%FT%TZ");
    proof->model = xstrdup(json_get_string(model, "name", ""));
    proof->tp = json_get_int(model, "tp", 1);
    proof->device = xstrdup(proving->cards.devices[0].name);
    proof->vllm_version = xstrdup(proving->vllm.version);
    g_autoptr(GArray) files = arm_release_files(proving->selection, proving->options);
    if (!attach_release(proving, files, error) ||
        !folders_make(&proving->folders, proving->options, error))
        return false;
    log_info("The servers' logs go to %s.", proving->folders.logs);
    g_autofree char *path = xasprintf("%s/" PROOF_FILE, proving->folders.logs);
    unlink(path);
    fflush(stdout);
    stop_signals_catch();
    if (!measure(proving, files, error))
        return false;
    proof->seconds = clock_now() - start;
    return conclude(proving, session, path, document, error);
}

bool prove_selection(struct session *session, const struct options *options,
                     const struct selection *selection, json_t **document, struct error *error) {
    struct proving proving = {options, selection};
    bool ok = run(&proving, session, document, error);
    end(&proving);
    return ok;
}
