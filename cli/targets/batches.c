/* The batch sizes at which each kernel is tuned. */
#include "cli/targets/plan.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/race.h"
#include "engine/layout.h"
#include "engine/vllm/traffic.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_USUAL_BATCH = 4096,
    /* What `vllm serve` allows a step on CUDA and ROCm cards of 70 GB or more. */
    LARGE_CARD_BUDGET = 8192,
};

static void insert_batch(json_t *batches, int64_t batch) {
    size_t at = json_array_size(batches);
    while (at && json_integer_value(json_array_get(batches, at - 1)) > batch)
        at--;
    if (!at || json_integer_value(json_array_get(batches, at - 1)) != batch)
        json_array_insert_new(batches, at, json_integer(batch));
}

static bool parse_batches(struct plan *plan, const char *list, struct error *error) {
    char *words = xstrdup(list), *position = NULL;
    plan->batches = plan->batches ? plan->batches : json_array();
    bool ok = true;
    for (char *word = strtok_r(words, ", ", &position); word && ok;
         word = strtok_r(NULL, ", ", &position)) {
        int64_t batch;
        ok = text_to_int(word, &batch) && batch >= 1 && batch <= MAX_DIMENSION;
        if (ok)
            insert_batch(plan->batches, batch);
    }
    free(words);
    if (ok && json_array_size(plan->batches))
        return true;
    return error_set(error, ERROR_INPUT,
                     "--batch-sizes %.80s: give integers from 1 to %d, such as 1,16,64", list,
                     MAX_DIMENSION);
}

static bool read_traffic(struct plan *plan, struct error *error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (size_t i = 0; i < options_count(plan->options, "traffic"); i++)
        g_ptr_array_add(paths, (char *)options_at(plan->options, "traffic", i));
    g_ptr_array_add(paths, NULL);
    json_t *traffic = traffic_read((const char *const *)paths->pdata, error);
    if (traffic)
        plan->traffic_keys = traffic_keys(traffic);
    return json_object_set_new(plan->result, "traffic", traffic) == 0;
}

bool plan_read_batches(struct plan *plan, struct error *error) {
    for (size_t i = 0; i < options_count(plan->options, "batch-sizes"); i++)
        if (!parse_batches(plan, options_at(plan->options, "batch-sizes", i), error))
            return false;
    return !options_given(plan->options, "traffic") || read_traffic(plan, error);
}

/* Doubles from the largest size, since vLLM serves every size with its nearest entry. */
static void extend(json_t *batches, int64_t limit) {
    int64_t largest = json_integer_value(json_array_get(batches, json_array_size(batches) - 1));
    for (int64_t batch = 1; batch < limit; batch *= 2)
        if (batch > largest)
            insert_batch(batches, batch);
    if (limit > largest)
        insert_batch(batches, limit);
}

static json_t *asked_batches(const struct plan *plan, const struct kernel *kernel) {
    json_t *batches = plan->batches ? json_deep_copy(plan->batches) : kernel_batch_sizes(kernel);
    const struct layout *layout = layout_find(kernel->export);
    if (layout && layout->decode_only)
        return batches;
    const json_t *keys = plan->batches ? NULL : plan->traffic_keys;
    extend(batches, MAX(options_int(plan->options, "max-num-batched-tokens"),
                        json_integer_value(json_array_get(keys, 0))));
    for (size_t i = 0; i < json_array_size(keys); i++)
        insert_batch(batches, json_integer_value(json_array_get(keys, i)));
    return batches;
}

static int64_t batch_at(const json_t *batches, size_t index) {
    return json_integer_value(json_array_get(batches, index));
}

json_t *plan_batches_of(const struct plan *plan, const struct plan_kernel *kernel) {
    json_t *batches = asked_batches(plan, kernel->opened);
    const json_t *own = json_object_get(kernel->opened->manifest, "batch_sizes");
    for (size_t i = json_array_size(batches); i-- > 0;) {
        int64_t batch = batch_at(batches, i);
        /* Aligned and ragged sizes choose apart, so each aligned key gets a ragged one. */
        if (kernel->opened->race && batch % RACE_ALIGNMENT == 0)
            insert_batch(batches, batch - 1);
        /* A kernel for small batches is not raced beyond its own sizes. */
        if (kernel->for_plugin && own && batch > batch_at(own, json_array_size(own) - 1))
            json_array_remove(batches, i);
    }
    return batches;
}

void plan_mention_budget(const struct plan *plan, int64_t token_budget) {
    bool guessed = !token_budget && text_is_choice(plan->serving.backend, "cuda|rocm");
    int64_t budget = guessed ? LARGE_CARD_BUDGET : token_budget;
    if (budget > LARGEST_USUAL_BATCH && !plan->batches && !plan->traffic_keys &&
        !options_given(plan->options, "max-num-batched-tokens"))
        log_info("%s steps of up to %lld tokens, and the batch sizes end at %d; "
                 "--max-num-batched-tokens %lld adds the rest.",
                 guessed ? "On a card of 70 GB or more, vLLM runs" : "This server would run",
                 (long long)budget, LARGEST_USUAL_BATCH, (long long)budget);
}
