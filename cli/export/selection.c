#include "cli/export/selection.h"

#include "cli/export/fetch.h"
#include "cli/targets/targets.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"

#include <stdlib.h>

const struct option_spec release_options[] = {
    {"release", OPTION_INT, "N", "this release instead of the current one", .min = 1,
     .max = INT32_MAX},
    {0},
};

static void add_gap(struct gaps *gaps, const struct release_shape *subject, int64_t batch,
                    const char *reason) {
    struct gap *gap = gaps->count ? &gaps->items[gaps->count - 1] : NULL;
    if (!gap || !text_equal(gap->kernel, subject->kernel) ||
        !json_equal(gap->problem, subject->problem) || !text_equal(gap->reason, reason)) {
        gap = ARRAY_APPEND(gaps->items, gaps->count);
        *gap = (struct gap){subject->kernel, subject->label, reason, subject->problem};
    }
    *ARRAY_APPEND(gap->batches.items, gap->batches.count) = batch;
    gaps->cells++;
}

json_t *gaps_json(const struct gaps *gaps) {
    json_t *list = json_array();
    for (const struct gap *gap = gaps->items; gap && gap < gaps->items + gaps->count; gap++)
        json_array_append_new(list, json_pack("{ss sO so so so}", "kernel", gap->kernel, "problem",
                                              gap->problem, "shape", json_text(gap->label),
                                              "batches", batches_json(&gap->batches), "reason",
                                              json_text(gap->reason)));
    return list;
}

static void free_gaps(struct gaps *gaps) {
    for (size_t i = 0; i < gaps->count; i++)
        free(gaps->items[i].batches.items);
    free(gaps->items);
}

/* Returns whether the file holds the cell. `entry` may be NULL. */
static bool judge_cell(struct selection *selection, const struct release_shape *subject,
                       const struct release_entry *entry, int64_t batch) {
    enum standing standing = entry_standing(entry);
    if (standing == STANDING_MISSING)
        add_gap(&selection->missing, subject, batch,
                entry && entry->stale ? entry->stale : "not tuned");
    else if (standing == STANDING_IMPORTED)
        add_gap(&selection->unmeasured, subject, batch, "imported");
    else if (standing == STANDING_STALE)
        add_gap(&selection->stale, subject, batch, entry->stale);
    return standing != STANDING_MISSING;
}

static bool is_race(const char *kernel) {
    const struct layout *layout = layout_earned_by(kernel);
    return layout && layout->in_plugin;
}

/* Takes every shape of the kernel, or of all kernels if that is NULL. */
static void take_kernel(struct selection *selection, const char *kernel) {
    for (size_t i = 0; i < selection->release->shape_count; i++) {
        const struct release_shape *shape = &selection->release->shapes[i];
        if (kernel ? !text_equal(shape->kernel, kernel)
                   : selection->without_choices && is_race(shape->kernel))
            continue;
        for (size_t j = 0; j < shape->entry_count; j++)
            judge_cell(selection, shape, &shape->entries[j], shape->entries[j].batch);
        *ARRAY_APPEND(selection->shapes, selection->shape_count) = shape;
    }
}

/* A shape that was tuned with another flag is the usual cause of a missing one. */
static char *explain_absence(const struct release *release, const struct release_shape *wanted) {
    const json_t *sizes = wanted->problem;
    for (size_t i = 0; json_object_get(sizes, "N") && i < release->shape_count; i++) {
        const struct release_shape *other = &release->shapes[i];
        if (json_agree(sizes, other->problem, "N") && json_agree(sizes, other->problem, "K") &&
            json_agree(sizes, other->problem, "E"))
            return text_equal(other->kernel, wanted->kernel)
                       ? xasprintf("tuned only as %s", other->label)
                       : xasprintf("tuned only with --kernel %s", other->kernel);
    }
    return xstrdup("not tuned");
}

static void take_problem(struct selection *selection, const char *kernel, const json_t *manifest,
                         const json_t *target) {
    struct release *release = selection->release;
    struct release_shape wanted = {.kernel = kernel, .problem = json_object_get(target, "problem")};
    wanted.label = arena_keep(&release->arena, problem_label(wanted.problem, manifest), free);
    const struct release_shape *shape = release_find_shape(release, kernel, wanted.problem);
    const char *absence =
        shape ? NULL : arena_keep(&release->arena, explain_absence(release, &wanted), free);
    size_t i;
    json_t *size;
    json_array_foreach (json_object_get(target, "batches"), i, size) {
        int64_t batch = json_integer_value(size);
        if (!shape)
            add_gap(&selection->missing, &wanted, batch, absence);
        else if (!judge_cell(selection, &wanted, shape_entry(shape, batch), batch))
            g_hash_table_add(selection->truncated, shape->file);
    }
    if (shape)
        *ARRAY_APPEND(selection->shapes, selection->shape_count) = shape;
}

/* Takes what the release has of these problems, and misses nothing. */
static void take_optional(struct selection *selection, const char *kernel, const json_t *problems) {
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const struct release_shape *shape = release_find_shape(
            selection->release, kernel, json_object_get(json_array_get(problems, i), "problem"));
        if (shape)
            *ARRAY_APPEND(selection->shapes, selection->shape_count) = shape;
    }
}

/* A job without "problems" stands for all of its kernel's. */
static void take_job(struct selection *selection, const json_t *job) {
    const char *name = json_get_string(job, "kernel", "");
    json_t *problems = json_object_get(job, "problems"), *target;
    if (!problems) {
        take_kernel(selection, name);
        return;
    }
    if (json_get_bool(job, "optional")) {
        take_optional(selection, name, problems);
        return;
    }
    struct error ignored;
    struct kernel *kernel = kernel_open(json_get_string(job, "source", ""), &ignored);
    size_t i;
    json_array_foreach (problems, i, target)
        take_problem(selection, name, kernel ? kernel->manifest : NULL, target);
    kernel_free(kernel);
}

static json_t *layers_of(const json_t *model, const json_t *targets) {
    json_t *layers = json_array(), *job, *problem, *use;
    size_t i, j, k;
    json_array_foreach (json_object_get(targets, "jobs"), i, job)
        json_array_foreach (json_object_get(job, "problems"), j, problem)
            json_array_foreach (json_object_get(problem, "uses"), k, use)
                if (json_equal(json_object_get(use, "model"), json_object_get(model, "name")) &&
                    json_agree(use, model, "tp"))
                    json_array_append_new(
                        layers, json_pack("{sO sO sO sO}", "kernel", json_object_get(job, "kernel"),
                                          "problem", json_object_get(problem, "problem"), "layer",
                                          json_object_get(use, "layer"), "count",
                                          json_object_get(use, "count")));
    return layers;
}

/* Reads what `selection->targets` need, in place of what was read before, and takes it. */
static bool read_targets(struct selection *selection, struct session *session,
                         struct release_place place, struct error *error) {
    const json_t *targets = selection->targets;
    struct release *release =
        fetch_release(session, place, targets_problems(targets, false), error);
    release_free(selection->release);
    if (!(selection->release = release))
        return false;
    selection->truncated = g_hash_table_new(NULL, NULL);
    selection->models =
        json_deep_copy(targets ? json_object_get(targets, "models") : release->models);
    size_t i;
    json_t *item;
    json_array_foreach (targets ? selection->models : NULL, i, item)
        json_object_set_new(item, "layers", layers_of(item, targets));
    json_array_foreach (json_object_get(targets, "jobs"), i, item)
        take_job(selection, item);
    return true;
}

/* A verdict speaks of the plugin only where choices were taken. */
static void drop_idle_races(const struct selection *selection, json_t *layers) {
    for (size_t i = json_array_size(layers); i-- > 0;) {
        const json_t *layer = json_array_get(layers, i);
        const char *kernel = json_get_string(layer, "kernel", "");
        if (is_race(kernel) &&
            (selection->without_choices ||
             !release_find_shape(selection->release, kernel, json_object_get(layer, "problem"))))
            json_array_remove(layers, i);
    }
}

static void add_verdicts(struct selection *selection) {
    for (size_t i = 0; i < json_array_size(selection->models); i++)
        drop_idle_races(selection, json_object_get(json_array_get(selection->models, i), "layers"));
    selection->verdicts = verdicts_of(selection->release, selection->models, selection->shapes,
                                      selection->shape_count, &selection->release->arena);
}

bool selection_of_channel(struct selection *selection, struct session *session, int64_t number,
                          const json_t *targets, struct error *error) {
    *selection = (struct selection){
        .release = fetch_release(session, (struct release_place){number}, json_array(), error),
        .targets = json_incref((json_t *)targets)};
    if (!selection->release)
        return false;
    const struct release_heading *heading = &selection->release->heading;
    struct release_place place = {0, heading->device_model, heading->channel};
    if (!read_targets(selection, session, place, error))
        return false;
    if (!targets)
        take_kernel(selection, NULL);
    add_verdicts(selection);
    return true;
}

static void warn_of_idle_flags(const struct options *options) {
    for (const struct option_spec *spec = target_options; spec->name; spec++)
        if (!text_is_choice(spec->name, "kernel|plugin|vllm|python") &&
            options_given(options, spec->name))
            log_warning("--%s is ignored without --model, --shape, --moe-shape or --from-log",
                        spec->name);
}

static bool select_untargeted(struct selection *selection, struct session *session,
                              const struct options *options, struct release_place place,
                              struct error *error) {
    warn_of_idle_flags(options);
    if (!read_targets(selection, session, place, error))
        return false;
    if (!selection->release->heading.release)
        return error_set(error, ERROR_FAILED,
                         "channel \"%s\" has no release yet; `tunefleet tune` or `tunefleet "
                         "import` makes one",
                         options_text(options, "channel"));
    if (!options_given(options, "kernel"))
        take_kernel(selection, NULL);
    for (size_t i = 0; i < options_count(options, "kernel"); i++) {
        const char *given = options_at(options, "kernel", i);
        struct error ignored;
        struct kernel *kernel = kernel_open(given, &ignored);
        size_t before = selection->shape_count;
        take_kernel(selection, kernel ? kernel->name : given);
        kernel_free(kernel);
        if (selection->shape_count == before)
            return error_set(error, ERROR_INPUT, "release %lld has nothing of the kernel %s",
                             (long long)selection->release->heading.release, given);
    }
    return true;
}

bool selection_from_flags(struct selection *selection, struct session *session,
                          const struct options *options, enum choices choices,
                          struct error *error) {
    *selection = (struct selection){.without_choices = choices == CHOICES_LEFT_OUT &&
                                                       !options_given(options, "plugin")};
    struct release_place place = {options_int(options, "release")};
    if (!targets_given(options)) {
        if (!select_untargeted(selection, session, options, place, error))
            return false;
        add_verdicts(selection);
        return true;
    }
    /* A log names the device. Without one, the release's device says where models are served. */
    const char *backend = NULL;
    if (!options_given(options, "from-log") && !options_given(options, "platform")) {
        if (!(selection->release = fetch_release(session, place, json_array(), error)))
            return false;
        const char *model = selection->release->heading.device_model;
        backend = model ? card_backend(model) : NULL;
    }
    selection->targets = (choices == CHOICES_IF_ANY ? targets_with_choices
                                                    : targets_resolve)(options, backend, error);
    if (!selection->targets)
        return false;
    const json_t *logged = json_object_get(selection->targets, "device_names");
    if (!options_given(options, "device"))
        place.device = json_string_value(json_array_get(logged, 0));
    if (!read_targets(selection, session, place, error))
        return false;
    add_verdicts(selection);
    return true;
}

void selection_free(struct selection *selection) {
    release_free(selection->release);
    json_decref(selection->targets);
    json_decref(selection->models);
    free(selection->shapes);
    g_clear_pointer(&selection->truncated, g_hash_table_unref);
    free_gaps(&selection->missing);
    free_gaps(&selection->stale);
    free_gaps(&selection->unmeasured);
}
