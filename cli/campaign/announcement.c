#include "cli/campaign/announcement.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum {
    NAMED_SHAPES = 2,
    NAME_BYTES = 120
};

static long long size_of(const json_t *object, const char *key) {
    return (long long)json_get_int(object, key, 0);
}

static void name_job(struct text *name, const json_t *job) {
    const json_t *problems = json_object_get(job, "problems");
    size_t count = json_array_size(problems), named = 0;
    text_printf(name, "%s%s", name->length ? ", " : "", json_get_string(job, "kernel", ""));
    for (; named < count && named < NAMED_SHAPES; named++) {
        const json_t *problem = json_object_get(json_array_get(problems, named), "problem");
        if (size_of(problem, "E") && size_of(problem, "N"))
            text_printf(name, " E=%lld,N=%lld", size_of(problem, "E"), size_of(problem, "N"));
        else if (size_of(problem, "N") && size_of(problem, "K"))
            text_printf(name, " %lldx%lld", size_of(problem, "N"), size_of(problem, "K"));
        else
            return;
    }
    if (count > named)
        text_printf(name, " and %zu more", count - named);
}

json_t *announcement_name(const json_t *targets) {
    const json_t *models = json_object_get(targets, "models"), *item;
    struct text name = {0};
    const char *last = NULL;
    size_t i;
    json_array_foreach (models, i, item) {
        const char *model = json_get_string(item, "name", "");
        if (!text_equal(model, last))
            text_printf(&name, "%s%s", last ? ", " : "", model);
        text_printf(&name, " tp%lld", size_of(item, "tp"));
        last = model;
    }
    json_array_foreach (last ? NULL : json_object_get(targets, "jobs"), i, item)
        name_job(&name, item);
    if (name.length > NAME_BYTES)
        name.data[NAME_BYTES] = '\0';
    json_t *result = json_text(name.data);
    text_free(&name);
    return result;
}

/* Adds a word to the list that `groups` holds under `key`. */
static void add_to_group(json_t *groups, const char *key, const char *word) {
    const char *before = json_get_string(groups, key, NULL);
    json_object_set_new(groups, key,
                        json_sprintf("%s%s%s", before ? before : "", before ? ", " : "", word));
}

/* Adds each sentence about one model and split to `said`: {sentence: the splits it holds for}. */
static void describe_reach(const json_t *model, const json_t *rows, json_t *said) {
    json_t *reasons = json_object(), *item;
    struct text line = {0}, tp = {0};
    bool reached = false;
    size_t i;
    json_array_foreach (rows, i, item) {
        if (!json_equal(json_object_get(item, "model"), json_object_get(model, "name")) ||
            size_of(item, "tp") != size_of(model, "tp"))
            continue;
        reached |= json_get_bool(item, "reachable");
        if (json_get_string(item, "reason", NULL) && !json_get_bool(item, "reachable"))
            add_to_group(reasons, json_get_string(item, "reason", ""),
                         json_get_string(item, "layer", ""));
    }
    text_printf(&tp, "%lld", size_of(model, "tp"));
    const char *reason;
    json_object_foreach (reasons, reason, item) {
        text_printf(&line, "%s: not served from a config file: %s", json_string_value(item),
                    reason);
        add_to_group(said, line.data, tp.data);
        text_free(&line);
    }
    if (reached) {
        text_printf(&line, "vLLM reaches the Triton kernels of %s layers with",
                    json_object_size(reasons) ? "the other" : "all");
        json_array_foreach (json_object_get(model, "serve_flags"), i, item)
            text_printf(&line, " %s", json_string_value(item));
        add_to_group(said, line.data, tp.data);
    }
    text_free(&line);
    text_free(&tp);
    json_decref(reasons);
}

static void log_reach(const json_t *targets) {
    const json_t *models = json_object_get(targets, "models"), *model;
    json_t *said = json_object(), *splits;
    size_t i;
    json_array_foreach (models, i, model) {
        const char *name = json_get_string(model, "name", ""), *sentence;
        describe_reach(model, json_object_get(targets, "layers"), said);
        if (text_equal(name, json_get_string(json_array_get(models, i + 1), "name", NULL)))
            continue;
        json_object_foreach (said, sentence, splits)
            log_info("%s at tp %s: %s", name, json_string_value(splits), sentence);
        json_object_clear(said);
    }
    json_decref(said);
}

void announcement_log(const json_t *targets) {
    log_reach(targets);
    json_t *job, *problem;
    size_t i, j;
    json_array_foreach (json_object_get(targets, "jobs"), i, job) {
        size_t cells = 0, shapes = json_array_size(json_object_get(job, "problems"));
        json_array_foreach (json_object_get(job, "problems"), j, problem)
            cells += json_array_size(json_object_get(problem, "batches"));
        log_info("Tuning %s: %zu shape%s, %zu cell%s.", json_get_string(job, "kernel", ""), shapes,
                 text_plural(shapes), cells, text_plural(cells));
    }
}
