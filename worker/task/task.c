#include "worker/task/task.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/rng.h"
#include "common/base/text.h"
#include "engine/vllm/backends.h"
#include "worker/child/answer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int by_problem_and_batch(const void *left, const void *right) {
    const Wire__Cell *a = ((const struct step *)left)->cell,
                     *b = ((const struct step *)right)->cell;
    int order = strcmp(a->problem_json, b->problem_json);
    return order ? order : (a->batch > b->batch) - (a->batch < b->batch);
}

static void arrange(struct task *task) {
    const Wire__Task *wire = task->wire;
    task->steps = xcalloc(wire->n_cells + 1, sizeof *task->steps);
    for (size_t i = 0; i < wire->n_cells; i++)
        task->steps[i].cell = wire->cells[i];
    for (size_t i = 0; i < wire->n_orders; i++) {
        struct step *step = &task->steps[wire->orders[i]->cell];
        *ARRAY_APPEND(step->orders, step->order_count) = &task->orders[i];
    }
    qsort(task->steps, wire->n_cells, sizeof *task->steps, by_problem_and_batch);
    struct group *group = NULL;
    for (struct step *step = task->steps; step < task->steps + wire->n_cells; step++) {
        const char *text = step->cell->problem_json;
        if (!group || strcmp(group->problem_text, text) != 0) {
            group = ARRAY_APPEND(task->groups, task->group_count);
            *group = (struct group){text, json_loads(text, 0, NULL), step};
        }
        group->end = step + 1;
    }
}

static void weigh_cells(struct task *task, const struct kernel *kernel) {
    for (const struct group *group = task->groups; group < task->groups + task->group_count;
         group++)
        for (struct step *step = group->next; step < group->end; step++)
            step->work = trial_least_work(kernel, group->problem, step->cell->batch);
}

struct task *task_new(struct message *message, const struct job *job, struct binaries *binaries) {
    struct task *task = xcalloc(1, sizeof *task);
    const Wire__Task *wire = message->envelope->task;
    *task = (struct task){.message = *message,
                          .wire = wire,
                          .kernel_folder = job ? xstrdup(job->kernel_folder) : NULL,
                          .kind = job ? job->kind : RUNNER_NATIVE,
                          .tolerance = job ? job->kernel->tolerance : 0,
                          .binaries = binaries,
                          .configs = json_array(),
                          .serve_flags = backend_kernel_flags(
                              (const char *const *)wire->serve_flags, wire->n_serve_flags),
                          .orders = xcalloc(wire->n_orders + 1, sizeof *task->orders),
                          .unsettled = wire->n_orders};
    for (size_t i = 0; i < wire->n_configs_json; i++)
        json_array_append_new(task->configs, json_loads(wire->configs_json[i], 0, NULL));
    for (size_t i = 0; i < wire->n_orders; i++) {
        task->orders[i].wire = wire->orders[i];
        wire__trial__init(&task->orders[i].trial);
    }
    arrange(task);
    if (job)
        weigh_cells(task, job->kernel);
    return task;
}

static void variant_free(struct task *task, struct variant *variant) {
    for (size_t i = 0; i < variant->binary_count; i++)
        binaries_release(task->binaries, variant->binaries[i]);
    free(variant->reason);
    free(variant);
}

void task_conclude(struct task *task, const char *returned) {
    if (returned)
        task->returned = answer_tidy_message(returned);
    while (task->variant_count)
        variant_free(task, task->variants[--task->variant_count]);
}

void task_free(struct task *task) {
    task_conclude(task, NULL);
    for (size_t i = 0; i < task->wire->n_orders; i++) {
        free(task->orders[i].trial.message);
        free(task->orders[i].trial.reference);
        free(task->orders[i].trial.implementation);
        free(task->orders[i].trial.samples_us);
        free(task->orders[i].health.throttle);
        free(task->orders[i].twin);
    }
    for (size_t i = 0; i < task->wire->n_cells; i++)
        free(task->steps[i].orders);
    for (size_t i = 0; i < task->group_count; i++)
        json_decref(task->groups[i].problem);
    json_decref(task->configs);
    json_decref(task->serve_flags);
    free(task->groups);
    free(task->steps);
    free(task->variants);
    free(task->orders);
    free(task->returned);
    free(task->environment);
    free(task->kernel_folder);
    message_free(&task->message);
    free(task);
}

uint64_t order_program(const struct order *order) {
    struct rng mixed = {order->launch};
    if (!order->launch || !order->variant || !order->variant->binary_count)
        return 0;
    for (size_t i = 0; i < order->variant->binary_count; i++) {
        if (!order->variant->binaries[i]->program)
            return 0;
        mixed.state = rng_next(&mixed) ^ order->variant->binaries[i]->program;
    }
    return rng_next(&mixed);
}

void task_settle(struct task *task, struct order *order, enum trial_status status,
                 const char *message) {
    Wire__Trial *trial = &order->trial;
    trial->status = (char *)trial_status_name(status);
    trial->message = message ? answer_tidy_message(message) : NULL;
    for (size_t i = 0; order->variant && i < order->variant->binary_count; i++) {
        trial->has_compile_seconds = true;
        trial->compile_seconds += fmax(0, order->variant->binaries[i]->compile_seconds);
    }
    trial->program = order_program(order);
    trial->has_program = trial->program != 0;
    if (order->twin && status != TRIAL_OK)
        trial->n_samples_us = 0;
    task->unsettled--;
}

void task_fail(struct task *task, enum trial_status status, const char *message) {
    for (size_t i = 0; i < task->wire->n_orders; i++)
        if (!order_is_settled(&task->orders[i]))
            task_settle(task, &task->orders[i], status, message);
    task->planned = true;
}

bool task_needs_stock(const struct task *task) {
    for (size_t i = 0; i < task->wire->n_orders; i++)
        if (task->orders[i].wire->baseline && !order_is_settled(&task->orders[i]))
            return true;
    return false;
}

void task_fail_stock(struct task *task, const char *message) {
    for (size_t i = 0; i < task->wire->n_orders; i++)
        if (task->orders[i].wire->baseline && !order_is_settled(&task->orders[i]))
            task_settle(task, &task->orders[i], TRIAL_CRASH, message);
}

/* The vendor's library has no binaries. */
static bool needs_plan(const struct order *order) {
    return (order->wire->has_config || order->wire->baseline) && !order_is_settled(order);
}

json_t *task_plan_request(const struct task *task) {
    json_t *trials = json_array();
    for (const struct group *group = task->groups; group < task->groups + task->group_count;
         group++)
        for (const struct step *step = group->next; step < group->end; step++)
            for (size_t i = 0; i < step->order_count; i++) {
                const Wire__Order *order = step->orders[i]->wire;
                json_t *config =
                    order->has_config ? json_array_get(task->configs, order->config) : NULL;
                if (needs_plan(step->orders[i]))
                    json_array_append_new(trials, json_pack("{s:O, s:I, s:O*, s:s*}", "problem",
                                                            group->problem, "batch",
                                                            (json_int_t)step->cell->batch, "config",
                                                            config, "baseline", order->baseline));
            }
    return json_pack("{s:s, s:o, s:b, s:I, s:O, s:o}", "op", "plan", "kernel",
                     json_text(task->kernel_folder), "final", task->wire->final, "seed",
                     (json_int_t)(task->wire->seed & INT64_MAX), "serve_flags", task->serve_flags,
                     "trials", trials);
}

static bool variant_matches(const struct variant *variant, uint32_t config, const json_t *keys) {
    if (variant->config != config || variant->binary_count != json_array_size(keys))
        return false;
    for (size_t i = 0; i < variant->binary_count; i++)
        if (!text_equal(variant->binaries[i]->recipe.key,
                        json_string_value(json_array_get(keys, i))))
            return false;
    return true;
}

/* NULL if the keys make no sense. */
static struct variant *find_variant(struct task *task, uint32_t config, const json_t *keys,
                                    const json_t *recipes, const struct device *device) {
    if (!json_is_array(keys) || json_array_size(keys) > VARIANT_MAX_BINARIES)
        return NULL;
    /* Each baseline has its own, so that one's failure is not held against the other. */
    for (size_t i = 0; config != UINT32_MAX && i < task->variant_count; i++)
        if (variant_matches(task->variants[i], config, keys))
            return task->variants[i];
    bool limited = task->wire->has_compile_limit_seconds && task->wire->compile_limit_seconds > 0;
    struct recipe recipe = {.kernel_folder = task->kernel_folder,
                            .kind = task->kind,
                            .device = device,
                            .limit_seconds =
                                limited ? task->wire->compile_limit_seconds : INFINITY};
    struct variant *variant = xcalloc(1, sizeof *variant);
    variant->config = config;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        recipe.key = json_string_value(json_array_get(keys, i));
        recipe.details =
            cache_key_is_valid(recipe.key) ? json_object_get(recipes, recipe.key) : NULL;
        if (!recipe.details) {
            variant_free(task, variant);
            return NULL;
        }
        variant->binaries[variant->binary_count++] = binaries_hold(task->binaries, &recipe);
    }
    *ARRAY_APPEND(task->variants, task->variant_count) = variant;
    return variant;
}

static void plan_order(struct task *task, struct order *order, const json_t *planned,
                       const json_t *recipes, const struct device *device) {
    enum trial_status status = answer_status(planned);
    if (status != TRIAL_OK) {
        task_settle(task, order, status, answer_message(planned));
        return;
    }
    char digits[17];
    snprintf(digits, sizeof digits, "%s", json_get_string(planned, "launch", ""));
    order->launch = strtoull(digits, NULL, 16);
    order->variant = find_variant(task, order->wire->has_config ? order->wire->config : UINT32_MAX,
                                  json_object_get(planned, "binaries"), recipes, device);
    if (!order->variant)
        task_settle(task, order, TRIAL_COMPILE_ERROR,
                    "the runner's plan has a malformed key, or a key without a recipe");
}

void task_plan(struct task *task, const json_t *answer, const struct device *device) {
    task->device = device;
    if (answer_status(answer) != TRIAL_OK) {
        task_fail(task, answer_status(answer), answer_message(answer));
        return;
    }
    const json_t *trials = json_object_get(answer, "trials");
    const json_t *recipes = json_object_get(answer, "recipes");
    size_t position = 0;
    for (const struct step *step = task->steps; step < task->steps + task->wire->n_cells; step++)
        for (size_t i = 0; i < step->order_count; i++)
            if (needs_plan(step->orders[i]))
                plan_order(task, step->orders[i], json_array_get(trials, position++), recipes,
                           device);
    task->planned = true;
}

static bool variant_is_pending(const struct variant *variant) {
    for (size_t i = 0; i < variant->binary_count; i++)
        if (variant->binaries[i]->state == BINARY_QUEUED ||
            variant->binaries[i]->state == BINARY_BUILDING)
            return true;
    return false;
}

bool task_is_compiled(const struct task *task) {
    for (size_t i = 0; i < task->variant_count; i++)
        if (variant_is_pending(task->variants[i]))
            return false;
    return task->planned;
}

static void settle_if_doomed(struct task *task, struct order *order) {
    const struct variant *variant = order->variant;
    if (variant->verdict != TRIAL_OK)
        task_settle(task, order, variant->verdict, variant->reason);
    for (size_t i = 0; i < variant->binary_count && !order_is_settled(order); i++)
        if (variant->binaries[i]->state == BINARY_FAILED)
            task_settle(task, order, variant->binaries[i]->status, variant->binaries[i]->message);
}

static bool group_is_ready(struct task *task, struct group *group) {
    for (; group->next < group->end; group->next++) {
        bool open = false, waiting = false;
        for (size_t i = 0; i < group->next->order_count; i++) {
            struct order *order = group->next->orders[i];
            if (order->variant && !order_is_settled(order))
                settle_if_doomed(task, order);
            if (order_is_settled(order))
                continue;
            open = true;
            waiting |= order->variant && variant_is_pending(order->variant);
        }
        if (open)
            return !waiting;
    }
    return false;
}

struct group *task_ready_group(struct task *task, const char *resident) {
    struct group *ready = NULL;
    for (size_t i = 0; task->planned && i < task->group_count; i++) {
        struct group *group = &task->groups[i];
        if ((!ready || text_equal(group->problem_text, resident)) && group_is_ready(task, group))
            ready = group;
    }
    return ready;
}
