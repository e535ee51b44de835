#include "engine/verdict/verdict.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/race.h"
#include "engine/vllm/backends.h"

#include <math.h>

/* A final tells times apart from about here, and a smaller gain is not worth a change of flags. */
static const double NOISE = 0.01, LEAST_GAIN = 0.02;
/* A time says something of batch sizes up to this factor from its own. */
static const double REACH = 2;
static const int64_t USUAL_SIZES[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096};

static void add_time(struct step_time *sum, struct step_time time, double weight) {
    sum->stock_us += weight * time.stock_us;
    sum->advised_us += weight * time.advised_us;
    sum->tuned_us += weight * time.tuned_us;
    sum->untuned_us += weight * time.untuned_us;
    sum->floor_us += weight * time.floor_us;
}

static struct step_time entry_time(const struct release_entry *entry, bool switched) {
    double untuned_us = entry->shipped_us > 0 ? entry->shipped_us : entry->default_us;
    return (struct step_time){
        .stock_us = entry->stock.us,
        .advised_us =
            switched || entry->stock.runs_kernel ? entry->stock.served_us : entry->stock.us,
        .tuned_us = entry->stock.served_us,
        .untuned_us = entry->stock.served_us + (untuned_us > 0 ? untuned_us - entry->time_us : 0),
        .floor_us = entry->stock.floor_us};
}

/* Why an entry cannot be compared with stock, or NULL. */
static const char *fault_of(const struct release_entry *entry, const struct verdict_part *part) {
    if (!entry->measured)
        return "the entries were imported, and never timed";
    if (entry->stale || !entry->in_file)
        return "the entries were timed in another environment";
    if (!(entry->stock.us > 0 && entry->stock.served_us > 0))
        return entry->stock.note ? entry->stock.note : "they were tuned without it; tune again";
    if (!json_agree(entry->notes, part->newest->notes, "stock"))
        return "the shapes were timed under different settings of vLLM; tune them together";
    return NULL;
}

/* Between two keys the time is interpolated. False if no key is near enough. */
static bool add_shape(struct step_time *sum, const struct verdict_part *part,
                      const struct verdict_layer *layer, int64_t batch) {
    const struct release_entry *below = NULL, *above = NULL;
    bool switched = part->finding == PART_WINS;
    for (size_t i = 0; i < layer->shape->entry_count && !above; i++) {
        const struct release_entry *entry = &layer->shape->entries[i];
        bool serves = !part->layout->in_plugin || race_sizes_alike(entry->batch, batch);
        if (serves && !fault_of(entry, part))
            *(entry->batch <= batch ? &below : &above) = entry;
    }
    if (!(below && batch <= REACH * below->batch) && !(above && above->batch <= REACH * batch))
        return false;
    double share = !below   ? 1
                   : !above ? 0
                            : (double)(batch - below->batch) / (above->batch - below->batch);
    if (above)
        add_time(sum, entry_time(above, switched), layer->count * share);
    if (below)
        add_time(sum, entry_time(below, switched),
                 layer->count * (above ? 1 - share : (double)batch / below->batch));
    return true;
}

/* All zeros unless every layer has a time for that size. */
static struct step_time part_step(const struct verdict_part *part, int64_t batch) {
    struct step_time sum = {0};
    if (part->layout->decode_only && batch > VERDICT_MAX_DECODE)
        return sum;
    for (size_t i = 0; i < part->layer_count; i++)
        if (!add_shape(&sum, part, &part->layers[i], batch))
            return (struct step_time){0};
    return sum;
}

struct step_time verdict_step(const struct verdict *verdict, int64_t batch) {
    struct step_time sum = {0};
    for (size_t i = 0; i < verdict->part_count; i++)
        if (verdict->parts[i].finding != PART_UNMEASURED)
            add_time(&sum, part_step(&verdict->parts[i], batch), 1);
    return sum;
}

static struct step_time mean_step(const struct verdict *verdict, const struct verdict_part *part,
                                  bool prefill) {
    struct step_time sum = {0}, mean = {0};
    double weight = 0;
    for (size_t i = 0; i < verdict->size_count; i++) {
        const struct step_size *size = &verdict->sizes[i];
        struct step_time time = part_step(part, size->batch);
        if ((size->batch > VERDICT_MAX_DECODE) == prefill && time.stock_us > 0) {
            add_time(&sum, time, size->weight);
            weight += size->weight;
        }
    }
    add_time(&mean, sum, weight > 0 ? 1 / weight : 0);
    return mean;
}

/* Sets `newest`, or `why` if the files cannot be advised whatever their times. */
static void survey_entries(struct verdict_part *part) {
    for (size_t i = 0; i < part->layer_count; i++) {
        const struct release_shape *shape = part->layers[i].shape;
        if (!shape || shape->simulated)
            part->why = shape ? "the times are simulated" : "some of them are not tuned";
        else if (shape->file->wrong_in)
            part->why = "an entry has since been found wrong; `tunefleet recheck` replaces it";
        for (size_t j = 0; shape && j < shape->entry_count; j++)
            if (!part->newest || shape->entries[j].decision > part->newest->decision)
                part->newest = &shape->entries[j];
    }
}

/* Sets `why` or `stock`, and returns whether stock runs the tuned kernel in every cell. */
static bool read_entries(struct verdict_part *part, struct arena *arena) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    bool by_itself = true;
    for (size_t i = 0; i < part->layer_count && !part->why; i++) {
        const struct release_shape *shape = part->layers[i].shape;
        const char *fault = NULL;
        bool usable = false;
        for (size_t j = 0; j < shape->entry_count; j++) {
            const struct release_entry *entry = &shape->entries[j];
            if ((fault = fault_of(entry, part)))
                continue;
            usable = true;
            by_itself &= entry->stock.runs_kernel;
            const char *name = backend_name(entry->stock.implementation);
            if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
                g_ptr_array_add(names, (char *)name);
        }
        part->why = usable ? NULL : fault;
    }
    g_ptr_array_add(names, NULL);
    if (names->len > 1)
        part->stock = arena_keep(arena, g_strjoinv(" and ", (char **)names->pdata), g_free);
    return by_itself;
}

static bool tuned_gains(struct step_time time) {
    return time.tuned_us < (1 - LEAST_GAIN) * time.stock_us;
}

static bool advised_gains(struct step_time time) {
    return time.advised_us < (1 - LEAST_GAIN) * time.stock_us;
}

/* The plugin makes no size slower, so one that gains is enough, be it a ragged one. */
static bool plugin_gains(const struct verdict_part *part) {
    const struct release_shape *shape = part->layers[0].shape;
    for (size_t i = 0; i < shape->entry_count; i++)
        if (advised_gains(part_step(part, shape->entries[i].batch)))
            return true;
    return false;
}

/* A flag holds for every step. Where the traffic is not known, any size may be the one that
 * matters, so none may lose. */
static enum part_finding judge_switch(const struct verdict *verdict, struct verdict_part *part,
                                      struct arena *arena) {
    struct step_time total = {0};
    int64_t untimed = 0;
    for (size_t i = 0; i < verdict->size_count; i++) {
        struct step_time time = part_step(part, verdict->sizes[i].batch);
        add_time(&total, time, verdict->sizes[i].weight);
        if (!(time.stock_us > 0) && !untimed)
            untimed = verdict->sizes[i].batch;
        if (time.tuned_us > (1 + NOISE) * time.stock_us && !part->slower_at)
            part->slower_at = verdict->sizes[i].batch;
    }
    bool wins = verdict->weighted
                    ? tuned_gains(total)
                    : !part->slower_at && (tuned_gains(part->decode) || tuned_gains(part->prefill));
    if (!wins && total.stock_us > 0)
        return PART_LOSES;
    if (!untimed)
        return *part->flags ? PART_WINS : PART_UNREACHABLE;
    part->why = arena_keep(
        arena, g_strdup_printf("no batch size near %lld was tuned", (long long)untimed), g_free);
    return PART_UNMEASURED;
}

static void take_means(const struct verdict *verdict, struct verdict_part *part) {
    part->decode = mean_step(verdict, part, false);
    part->prefill = mean_step(verdict, part, true);
}

static void judge_part(const struct verdict *verdict, struct verdict_part *part,
                       struct arena *arena) {
    survey_entries(part);
    bool by_itself = read_entries(part, arena);
    part->flags = backend_flags(verdict->model, part->layout, arena);
    if (!part->why)
        part->why = backend_doubt(verdict->model, part, arena);
    if (part->why)
        return;
    take_means(verdict, part);
    if (!(part->decode.stock_us > 0 || part->prefill.stock_us > 0))
        part->why = "no batch size was tuned for all of them";
    else if (by_itself)
        part->finding = PART_NO_GAIN;
    else
        part->finding = judge_switch(verdict, part, arena);
    /* Where stock runs the kernel in only some cells, those gain although a flag would not pay. */
    if (part->finding == PART_WINS)
        take_means(verdict, part);
    else if (!part->why && (advised_gains(part->decode) || advised_gains(part->prefill) ||
                            (part->layout->in_plugin && plugin_gains(part))))
        part->finding = PART_GAINS;
}

/* The plugin's race included the tuned kernel, so where the plugin gains it speaks for the layers.
 * Where it does not, it has nothing to add to what is said of them. */
static void merge_plugin(struct verdict *verdict) {
    struct verdict_part *parts = verdict->parts, *end = parts + verdict->part_count, *idle = NULL;
    for (struct verdict_part *race = parts; race < end; race++) {
        verdict->plugin |= race->layout->in_plugin && race->finding == PART_GAINS;
        for (struct verdict_part *plain = parts; plain < end; plain++)
            if (race->layout->replaces == plain->layout && race->finding != PART_UNMEASURED)
                idle = race->finding == PART_GAINS ? plain : race;
    }
    if (idle) {
        size_t place = idle - parts;
        ARRAY_REMOVE(verdict->parts, verdict->part_count, place);
    }
}

static void judge(struct verdict *verdict, struct arena *arena) {
    for (size_t i = 0; i < verdict->part_count; i++)
        judge_part(verdict, &verdict->parts[i], arena);
    merge_plugin(verdict);
    GPtrArray *flags = g_ptr_array_new();
    bool gain = false, unmeasured = false;
    for (size_t i = 0; i < verdict->part_count; i++) {
        struct verdict_part *part = &verdict->parts[i];
        gain |= part->finding == PART_WINS || part->finding == PART_GAINS;
        unmeasured |= part->finding == PART_UNMEASURED;
        if (part->finding == PART_UNMEASURED)
            continue;
        add_time(&verdict->decode, part->decode, 1);
        add_time(&verdict->prefill, part->prefill, 1);
        for (size_t j = 0; part->finding == PART_WINS && part->flags[j]; j++)
            g_ptr_array_add(flags, (char *)part->flags[j]);
    }
    g_ptr_array_add(flags, NULL);
    verdict->flags = arena_keep(arena, g_ptr_array_free(flags, false), g_free);
    verdict->advice = gain ? ADVICE_SERVE : unmeasured ? ADVICE_UNKNOWN : ADVICE_KEEP_STOCK;
}

static void start(struct verdict *verdict, const json_t *model, size_t layers,
                  struct arena *arena) {
    const json_t *traffic = json_object_get(model, "traffic");
    *verdict = (struct verdict){model, .weighted = json_array_size(traffic) > 0};
    verdict->parts = arena_array(arena, layers, sizeof *verdict->parts);
    verdict->size_count = verdict->weighted ? json_array_size(traffic) : ARRAY_LENGTH(USUAL_SIZES);
    verdict->sizes = arena_array(arena, verdict->size_count, sizeof *verdict->sizes);
    for (size_t i = 0; i < verdict->size_count; i++) {
        const json_t *row = json_array_get(traffic, i);
        verdict->sizes[i] =
            row ? (struct step_size){json_get_int(row, "M", 1), json_get_real(row, "steps", 0)}
                : (struct step_size){USUAL_SIZES[i], 1};
    }
}

static void add_layer(struct verdict *verdict, const char *kernel, struct verdict_layer layer,
                      size_t most, struct arena *arena) {
    const struct layout *layout = layout_earned_by(kernel);
    if (!layout)
        return;
    struct verdict_part *part = verdict->parts;
    while (part < verdict->parts + verdict->part_count && part->layout != layout)
        part++;
    if (part == verdict->parts + verdict->part_count)
        verdict->parts[verdict->part_count++] =
            (struct verdict_part){layout, .layers = arena_array(arena, most, sizeof *part->layers)};
    part->layers[part->layer_count++] = layer;
}

static void add_model(struct verdict *verdict, const struct release *release, const json_t *model,
                      struct arena *arena) {
    const json_t *layers = json_object_get(model, "layers");
    size_t count = json_array_size(layers);
    start(verdict, model, count, arena);
    for (size_t i = 0; i < count; i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *kernel = json_get_string(layer, "kernel", "");
        struct verdict_layer found = {
            release_find_shape(release, kernel, json_object_get(layer, "problem")),
            json_get_int(layer, "count", 1), json_get_string(layer, "layer", "")};
        add_layer(verdict, kernel, found, count, arena);
    }
}

struct verdicts verdicts_of(const struct release *release, const json_t *models,
                            const struct release_shape *const *shapes, size_t shape_count,
                            struct arena *arena) {
    size_t count = MAX(json_array_size(models), 1);
    struct verdicts verdicts = {arena_array(arena, count, sizeof *verdicts.items)};
    for (size_t i = 0; i < count; i++) {
        struct verdict *verdict = &verdicts.items[verdicts.count];
        if (json_array_size(models)) {
            add_model(verdict, release, json_array_get(models, i), arena);
        } else {
            start(verdict, NULL, shape_count, arena);
            for (size_t j = 0; j < shape_count; j++)
                add_layer(verdict, shapes[j]->kernel, (struct verdict_layer){shapes[j], 1},
                          shape_count, arena);
        }
        judge(verdict, arena);
        verdicts.count += verdict->part_count > 0;
    }
    return verdicts;
}
