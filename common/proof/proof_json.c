/* A proof as the document that is stored, sent and printed. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/proof/proof.h"

#include <math.h>
#include <string.h>

enum {
    MAX_TEXT_BYTES = 16384
};

/* Far beyond any real figure, and near enough that no ratio of two overflows. */
static const double LEAST_FIGURE = 1e-9, LARGEST_FIGURE = 1e12;

static const char *const METRIC_KEYS[METRIC_COUNT] = {"tokens_per_s", "ttft_ms", "tpot_ms",
                                                      "itl_ms"};

static json_t *interval_json(struct interval interval) {
    return json_pack("{sf sf sf}", "median", interval.median, "low", interval.low, "high",
                     interval.high);
}

static json_t *comparisons_json(const struct proof *proof, const struct proof_load *load,
                                size_t arm) {
    json_t *comparisons = json_array();
    for (size_t against = 0; against < proof->arm_count; against++) {
        if (!proof_compares(proof, arm, against))
            continue;
        struct proof_comparison compared = proof_compare(proof, load, arm, against);
        json_array_insert_new(comparisons,
                              against == proof_baseline(proof) ? 0 : json_array_size(comparisons),
                              json_pack("{ss so ss sf}", "against", proof->arms[against].label,
                                        "ratio", interval_json(compared.ratio), "verdict",
                                        proof_verdict_name(compared.verdict), "itl_change_ms",
                                        compared.itl_change_ms));
    }
    return comparisons;
}

static json_t *series_json(const struct proof *proof, const struct proof_load *load, size_t arm) {
    const struct proof_series *series = &load->series[arm];
    json_t *result = json_pack("{ss}", "arm", proof->arms[arm].label);
    for (enum proof_metric metric = 0; metric < METRIC_COUNT; metric++) {
        json_t *figure = interval_json(proof_figure(series, metric)), *rounds = json_array();
        for (size_t i = 0; i < series->rounds; i++)
            json_array_append_new(rounds, json_real(series->values[metric][i]));
        json_object_set_new(figure, "rounds", rounds);
        json_object_set_new(result, METRIC_KEYS[metric], figure);
    }
    json_object_update_new(result,
                           json_pack("{sI so? so}", "repeated_rounds", (json_int_t)series->repeated,
                                     "predicted_change_ms", json_real(series->predicted_ms),
                                     "comparisons", comparisons_json(proof, load, arm)));
    return result;
}

static json_t *arm_json(const struct proof_arm *arm) {
    json_t *answers = arm->answers ? json_pack("{sI sI sI sb}", "prompts", (json_int_t)arm->answers,
                                               "same", (json_int_t)arm->same_answers, "alike",
                                               (json_int_t)arm->alike_answers, "differ",
                                               proof_answers_differ(arm))
                                   : NULL;
    return json_pack("{ss ss so so sI so so?}", "arm", arm->label, "kind", arm->kind, "flags",
                     json_text(arm->flags), "kernels", json_text(arm->kernels), "files_loaded",
                     (json_int_t)arm->files_loaded, "fault", json_text(arm->fault), "greedy",
                     answers);
}

static json_t *number_or_null(int64_t number) {
    return number ? json_integer(number) : json_null();
}

json_t *proof_to_json(const struct proof *proof) {
    json_t *arms = json_array(), *loads = json_array();
    for (size_t arm = 0; arm < proof->arm_count; arm++)
        json_array_append_new(arms, arm_json(&proof->arms[arm]));
    for (const struct proof_load *load = proof->loads; load < proof->loads + proof->load_count;
         load++) {
        json_t *series = json_array();
        for (size_t arm = 0; arm < proof->arm_count; arm++)
            json_array_append_new(series, series_json(proof, load, arm));
        json_array_append_new(
            loads, json_pack("{sI so}", "users", (json_int_t)load->users, "arms", series));
    }
    return json_pack(
        "{so so so so sI so so so so so sI sI sb sb sf ss so so}", "proof",
        number_or_null(proof->id), "release", number_or_null(proof->release), "created_at",
        json_text(proof->created_at), "model", json_text(proof->model), "tp", (json_int_t)proof->tp,
        "device", json_text(proof->device), "vllm_version", json_text(proof->vllm_version),
        "serve_flags", json_text(proof->serve_flags), "lora_rank", number_or_null(proof->lora_rank),
        "max_loras", number_or_null(proof->max_loras), "input_tokens",
        (json_int_t)proof->input_tokens, "output_tokens", (json_int_t)proof->output_tokens,
        "real_weights", proof->real_weights, "together", proof->together, "seconds", proof->seconds,
        "baseline", proof->arms[proof_baseline(proof)].label, "arms", arms, "loads", loads);
}

/* The first key whose value is not as it must be. */
struct reader {
    const char *fault;
};

static void require(struct reader *reader, bool condition, const char *key) {
    if (!condition && !reader->fault)
        reader->fault = key;
}

static char *read_text(struct reader *reader, const json_t *object, const char *key) {
    char *text = xstrdup(json_get_string(object, key, ""));
    require(reader, strlen(text) <= MAX_TEXT_BYTES, key);
    text_scrub(text, false);
    return text;
}

static int64_t read_count(struct reader *reader, const json_t *object, const char *key,
                          int64_t least) {
    int64_t count = json_get_int(object, key, 0);
    require(reader, count >= least && count <= INT32_MAX, key);
    return count;
}

/* 0 unless the array has from one to `most` items. */
static size_t read_length(struct reader *reader, const json_t *object, const char *key,
                          size_t most) {
    size_t length = json_array_size(json_object_get(object, key));
    require(reader, length >= 1 && length <= most, key);
    return length <= most ? length : 0;
}

static struct proof_arm read_arm(struct reader *reader, const json_t *object) {
    const json_t *answers = json_object_get(object, "greedy");
    struct proof_arm arm = {
        .kind = read_text(reader, object, "kind"),
        .label = read_text(reader, object, "arm"),
        .flags = read_text(reader, object, "flags"),
        .kernels = read_text(reader, object, "kernels"),
        .files_loaded = read_count(reader, object, "files_loaded", 0),
        .answers = read_count(reader, answers, "prompts", 0),
        .same_answers = read_count(reader, answers, "same", 0),
        .alike_answers = read_count(reader, answers, "alike", 0),
    };
    require(reader, text_is_choice(arm.kind, PROOF_ARM_KINDS), "kind");
    require(reader, text_is_word(arm.label, "-"), "arm");
    return arm;
}

static void read_series(struct reader *reader, const json_t *object, struct proof_series *series) {
    series->rounds =
        read_length(reader, json_object_get(object, METRIC_KEYS[0]), "rounds", PROOF_MAX_ROUNDS);
    for (enum proof_metric metric = 0; metric < METRIC_COUNT; metric++) {
        const json_t *rounds =
            json_object_get(json_object_get(object, METRIC_KEYS[metric]), "rounds");
        for (size_t i = 0; i < series->rounds; i++) {
            double value = series->values[metric][i] = json_number_value(json_array_get(rounds, i));
            /* A short answer can arrive in one piece, with no time between its tokens. */
            double least = metric == METRIC_THROUGHPUT ? LEAST_FIGURE : 0;
            require(reader,
                    json_is_number(json_array_get(rounds, i)) && value >= least &&
                        value <= LARGEST_FIGURE,
                    METRIC_KEYS[metric]);
        }
    }
    series->repeated = read_count(reader, object, "repeated_rounds", 0);
    series->predicted_ms = json_get_real(object, "predicted_change_ms", NAN);
}

struct proof *proof_from_json(const json_t *document, struct error *error) {
    struct reader reader = {0};
    struct proof *proof = xcalloc(1, sizeof *proof);
    proof->id = read_count(&reader, document, "proof", 0);
    proof->release = read_count(&reader, document, "release", 0);
    proof->created_at = read_text(&reader, document, "created_at");
    proof->model = read_text(&reader, document, "model");
    require(&reader, *proof->model, "model");
    proof->device = read_text(&reader, document, "device");
    proof->vllm_version = read_text(&reader, document, "vllm_version");
    proof->serve_flags = read_text(&reader, document, "serve_flags");
    proof->tp = read_count(&reader, document, "tp", 1);
    proof->lora_rank = read_count(&reader, document, "lora_rank", 0);
    proof->max_loras = read_count(&reader, document, "max_loras", 0);
    proof->input_tokens = read_count(&reader, document, "input_tokens", 1);
    proof->output_tokens = read_count(&reader, document, "output_tokens", 1);
    proof->real_weights = json_get_bool(document, "real_weights");
    proof->together = json_get_bool(document, "together");
    proof->seconds = json_get_real(document, "seconds", 0);
    proof->arm_count = read_length(&reader, document, "arms", PROOF_MAX_ARMS);
    for (size_t arm = 0; arm < proof->arm_count; arm++)
        proof->arms[arm] =
            read_arm(&reader, json_array_get(json_object_get(document, "arms"), arm));
    proof->load_count = read_length(&reader, document, "loads", PROOF_MAX_LOADS);
    for (size_t i = 0; i < proof->load_count; i++) {
        const json_t *load = json_array_get(json_object_get(document, "loads"), i);
        proof->loads[i].users = read_count(&reader, load, "users", 1);
        for (size_t arm = 0; arm < proof->arm_count; arm++)
            read_series(&reader, json_array_get(json_object_get(load, "arms"), arm),
                        &proof->loads[i].series[arm]);
    }
    if (!reader.fault)
        return proof;
    error_set(error, ERROR_INPUT, "the proof's \"%s\" is missing or out of range", reader.fault);
    proof_free(proof);
    return NULL;
}
