/* The model as every arm serves it: its folder, its flags, and how much memory it takes. */
#include "engine/vllm/bench/state.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/split.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double HALF_BYTES = 2;

static void add_unless_given(struct bench *bench, const char *names, const char *value) {
    if (flags_find(bench->given_flags, names))
        return;
    words_add(bench->model_flags, "%.*s", (int)strcspn(names, "|"), names);
    if (value)
        words_add(bench->model_flags, "%s", value);
}

static void add_number(struct bench *bench, const char *names, int64_t number) {
    g_autofree char *value = xasprintf("%" PRId64, number);
    add_unless_given(bench, names, value);
}

static void choose_flags(struct bench *bench, const json_t *facts) {
    const struct bench_request *request = bench->request;
    if (!json_get_bool(facts, "has_weights"))
        add_unless_given(bench, "--load-format", "dummy");
    if (!json_get_bool(facts, "has_weights") && json_get_bool(facts, "lacks_processor"))
        add_unless_given(bench, "--language-model-only", NULL);
    if (request->tp > 1)
        add_number(bench, "--tensor-parallel-size|-tp", request->tp);
    if (request->ep)
        add_unless_given(bench, "--enable-expert-parallel|-ep", NULL);
    if (request->trust_remote_code)
        add_unless_given(bench, "--trust-remote-code", NULL);
    if (request->dtype)
        add_unless_given(bench, "--dtype", request->dtype);
    if (request->max_batched_tokens)
        add_number(bench, "--max-num-batched-tokens", request->max_batched_tokens);
    if (request->lora_rank) {
        add_unless_given(bench, "--enable-lora", NULL);
        add_number(bench, "--max-loras", request->max_loras);
        add_number(bench, "--max-lora-rank", request->lora_rank);
    }
    const json_t *adapters = json_object_get(facts, "adapters");
    if (json_array_size(adapters))
        words_add(bench->model_flags, "--lora-modules");
    for (size_t i = 0; i < json_array_size(adapters); i++)
        words_add(bench->model_flags, "adapter-%zu=%s", i,
                  json_string_value(json_array_get(adapters, i)));
}

static double bytes_per_weight(enum quant quant) {
    return quant == QUANT_NONE ? HALF_BYTES : quant == QUANT_W4A16 ? 0.55 : 1;
}

/* Errs on the large side: every layer counts as full attention, and the embeddings as untied. */
static bool estimate_memory(struct bench *bench, const json_t *sizes, struct error *error) {
    const struct bench_request *request = bench->request;
    struct split split;
    if (!model_split(request->model, &(struct serving){request->tp, request->ep}, &split, error))
        return false;
    double tp = (double)request->tp, hidden = json_get_real(sizes, "hidden_size", 0);
    bench->weight_bytes = 2 * (double)bench->vocabulary * hidden * HALF_BYTES / tp;
    for (size_t i = 0; i < split.layer_count; i++) {
        const struct rank_layer *layer = &split.layers[i];
        double matrices = layer->experts ? 3 * (double)layer->experts : 1;
        bench->weight_bytes += (double)layer->source->count * matrices * (double)layer->n *
                               (double)layer->k * bytes_per_weight(layer->scheme.quant);
    }
    split_free(&split);
    double heads = json_get_real(sizes, "num_attention_heads", 1);
    double width = 2 * fmax(1, json_get_real(sizes, "num_key_value_heads", heads) / tp) *
                   json_get_real(sizes, "head_dim", hidden / heads);
    if (json_get_real(sizes, "kv_lora_rank", 0) > 0)
        width =
            json_get_real(sizes, "kv_lora_rank", 0) + json_get_real(sizes, "qk_rope_head_dim", 0);
    bench->cache_bytes_per_token =
        json_get_real(sizes, "num_hidden_layers", 1) * width * HALF_BYTES;
    return true;
}

static bool run_script(struct bench *bench, const char *script, const char *question,
                       struct error *error) {
    g_autofree char *log_path = xasprintf("%s/prepare.log", bench->request->scratch);
    const char *argv[] = {bench->request->vllm->python, script, question, NULL};
    struct process process;
    if (!process_start(&process, &(struct process_options){argv, .log_path = log_path}, error))
        return false;
    int status = 0;
    bool ok = true;
    while (ok && !process_wait(&process, 0.1, &status))
        ok = vllm_servers_watch(bench, error);
    process_stop(&process, 0, 0);
    if (!ok || !status)
        return ok;
    g_autofree char *text = server_log_text(log_path, 0), *cause = server_log_cause(text);
    return error_set(error, ERROR_FAILED, "%s could not make the model ready to serve: %s", argv[0],
                     cause);
}

static json_t *ask_python(struct bench *bench, struct error *error) {
    const struct bench_request *request = bench->request;
    bool generate = request->lora_rank && !flags_find(bench->given_flags, "--lora-modules");
    if (generate)
        log_info("Generating %" PRId64 " adapter%s of rank %" PRId64 ".", request->max_loras,
                 text_plural((uint64_t)request->max_loras), request->lora_rank);
    g_autofree char *script = xasprintf("%s/prepare.py", request->scratch);
    g_autofree char *answer = xasprintf("%s/model.json", request->scratch);
    json_t *question = json_pack(
        "{so so so sb sI sI}", "config", json_text(request->config_path), "scratch",
        json_text(request->scratch), "answer", json_text(answer), "trusted",
        request->trust_remote_code || flags_find(bench->given_flags, "--trust-remote-code"),
        "lora_rank", (json_int_t)request->lora_rank, "adapters",
        (json_int_t)(generate ? request->max_loras : 0));
    g_autofree char *text = json_compact(question);
    json_decref(question);
    return script_write("prepare.py", script, error) && run_script(bench, script, text, error)
               ? json_read_file(answer, error)
               : NULL;
}

bool model_prepare(struct bench *bench, struct error *error) {
    json_t *facts = ask_python(bench, error);
    if (!facts)
        return false;
    const json_t *sizes = json_object_get(facts, "sizes");
    bench->model_folder = xstrdup(json_get_string(facts, "folder", ""));
    bench->vocabulary = json_get_int(sizes, "vocab_size", 0);
    bench->real_weights = json_get_bool(facts, "has_weights") &&
                          !text_equal(flags_find(bench->given_flags, "--load-format"), "dummy");
    choose_flags(bench, facts);
    bool ok = estimate_memory(bench, sizes, error);
    json_decref(facts);
    return ok;
}
