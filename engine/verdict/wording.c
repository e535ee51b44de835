#include "engine/verdict/wording.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>

/* Within this factor of the memory's speed, no config can be much faster. */
static const double NEAR_FLOOR = 1.3;

static const char *keep(struct text *text, struct arena *arena) {
    return arena_keep(arena, text_take(text), free);
}

const char *verdict_change(double time_us, double stock_us, struct arena *arena) {
    if (!(time_us > 0 && stock_us > 0))
        return "-";
    return arena_keep(arena, xasprintf("%+ld%%", lround(100 * (time_us / stock_us - 1))), free);
}

static const char *means_of(const struct verdict *verdict) {
    if (!verdict->plugin)
        return "the tuned files";
    for (const struct verdict_part *part = verdict->parts;
         part < verdict->parts + verdict->part_count; part++)
        if (!part->layout->in_plugin && (part->finding == PART_GAINS || part->finding == PART_WINS))
            return "the plugin and the tuned files";
    return "the plugin";
}

const char *verdict_headline(const struct verdict *verdict, struct arena *arena) {
    struct text line = {0};
    if (verdict->model)
        text_printf(&line, "%s at tp %lld%s", json_get_string(verdict->model, "name", ""),
                    (long long)json_get_int(verdict->model, "tp", 1),
                    json_get_bool(verdict->model, "ep") ? " with EP" : "");
    else
        text_printf(&line, "These shapes");
    if (verdict->advice == ADVICE_SERVE) {
        text_printf(&line, ": serve with %s%s", means_of(verdict), *verdict->flags ? " and" : "");
        for (size_t i = 0; verdict->flags[i]; i++)
            text_printf(&line, " %s", verdict->flags[i]);
    } else {
        text_printf(&line, verdict->advice == ADVICE_KEEP_STOCK
                               ? ": keep stock"
                               : ": stock was not measured, so no flag is recommended");
    }
    text_printf(&line, ".");
    return keep(&line, arena);
}

static void add_saving(struct text *line, struct step_time time, bool advised, const char *step) {
    if (time.stock_us > 0)
        text_printf(line, "%s %+.2f ms for %s", text_ends_with(line->data, ":") ? "" : " and",
                    ((advised ? time.advised_us : time.tuned_us) - time.stock_us) / 1e3, step);
}

const char *verdict_prediction(const struct verdict *verdict, struct arena *arena) {
    if (verdict->advice == ADVICE_UNKNOWN)
        return NULL;
    bool advised = verdict->advice == ADVICE_SERVE;
    struct text line = {0};
    text_printf(&line, "Predicted change of a step against stock%s%s:",
                advised ? "" : " if the tuned kernels were used",
                verdict->weighted ? ", weighted by the traffic" : "");
    add_saving(&line, verdict->decode, advised, "decode");
    add_saving(&line, verdict->prefill, advised, "prefill");
    text_printf(&line, ".");
    return keep(&line, arena);
}

static void add_floor(struct text *line, const struct verdict_part *part) {
    struct step_time time = part->decode;
    if (time.floor_us > 0 && time.stock_us < NEAR_FLOOR * time.floor_us)
        text_printf(line,
                    " In decode stock takes %.2f times as long as reading the weights does, so "
                    "there is little to gain.",
                    time.stock_us / time.floor_us);
}

const char *verdict_part_sentence(const struct verdict_part *part, struct arena *arena) {
    struct text line = {0};
    const char *layers = part->layout->layers;
    if (part->finding == PART_UNMEASURED) {
        text_printf(&line, "The %s were not compared with stock: %s%s", layers, part->why,
                    text_ends_with(part->why, ".") ? "" : ".");
        return keep(&line, arena);
    }
    text_printf(&line, "Stock runs the %s with %s", layers, part->stock);
    if (part->layout->in_plugin)
        text_printf(&line,
                    part->finding == PART_GAINS
                        ? ", and the plugin replaces it at the sizes where another is faster."
                        : ", and no other implementation is much faster.");
    else if (part->finding == PART_GAINS)
        text_printf(&line, ", which the files make faster with no flag.");
    else if (part->finding == PART_NO_GAIN)
        text_printf(&line, ", and the files make that no faster.");
    else if (part->finding == PART_WINS)
        text_printf(&line, ", and tuned Triton is faster.");
    else if (part->finding == PART_UNREACHABLE)
        text_printf(&line, ". Tuned Triton is faster, but no flag is known to reach it safely; "
                           "`tunefleet shapes --model MODEL` says why.");
    else if (part->slower_at)
        text_printf(&line, ", and tuned Triton would be slower, first at M=%lld.",
                    (long long)part->slower_at);
    else
        text_printf(&line, ", and tuned Triton would be no faster.");
    if (part->finding == PART_NO_GAIN || part->finding == PART_LOSES)
        add_floor(&line, part);
    return keep(&line, arena);
}

#define ROW struct step_time
static const struct row_type STEP_TIME = ROW_TYPE(
    COLUMN(stock_us), COLUMN(advised_us), COLUMN(tuned_us), COLUMN(untuned_us), COLUMN(floor_us));
#undef ROW

static json_t *step_json(struct step_time time) {
    if (!(time.stock_us > 0))
        return json_null();
    json_t *object = row_json_with_nulls(&STEP_TIME, &time, "");
    json_object_set_new(object, "change_us", json_real(time.advised_us - time.stock_us));
    return object;
}

static json_t *words_json(const char *const *words) {
    json_t *list = json_array();
    for (; *words; words++)
        json_array_append_new(list, json_text(*words));
    return list;
}

static json_t *part_json(const struct verdict_part *part, struct arena *arena) {
    static const char *const findings[] = {
        [PART_UNMEASURED] = "unmeasured", [PART_UNREACHABLE] = "unreachable",
        [PART_LOSES] = "loses",           [PART_WINS] = "wins",
        [PART_NO_GAIN] = "no gain",       [PART_GAINS] = "gains"};
    return json_pack("{ss ss ss so so so so}", "kernel", part->layout->kernel, "layers",
                     part->layout->layers, "finding", findings[part->finding], "stock",
                     json_text(part->stock), "text", json_text(verdict_part_sentence(part, arena)),
                     "decode", step_json(part->decode), "prefill", step_json(part->prefill));
}

static json_t *verdict_json(const struct verdict *verdict, struct arena *arena) {
    static const char *const advice[] = {[ADVICE_UNKNOWN] = "not measured",
                                         [ADVICE_KEEP_STOCK] = "keep stock",
                                         [ADVICE_SERVE] = "serve"};
    json_t *parts = json_array(), *steps = json_array();
    for (size_t i = 0; i < verdict->part_count; i++)
        json_array_append_new(parts, part_json(&verdict->parts[i], arena));
    for (size_t i = 0; i < verdict->size_count; i++) {
        json_t *step = step_json(verdict_step(verdict, verdict->sizes[i].batch));
        if (json_object_set_new(step, "M", json_integer(verdict->sizes[i].batch)) == 0)
            json_array_append_new(steps, step);
    }
    return json_pack("{sO? sO? ss so so so sb sb so so so so}", "model",
                     json_object_get(verdict->model, "name"), "tp",
                     json_object_get(verdict->model, "tp"), "advice", advice[verdict->advice],
                     "text", json_text(verdict_headline(verdict, arena)), "prediction",
                     json_text(verdict_prediction(verdict, arena)), "flags",
                     words_json(verdict->flags), "plugin", verdict->plugin, "weighted",
                     verdict->weighted, "decode", step_json(verdict->decode), "prefill",
                     step_json(verdict->prefill), "steps", steps, "parts", parts);
}

json_t *verdicts_json(const struct verdicts *verdicts) {
    struct arena arena = {0};
    json_t *list = json_array();
    for (size_t i = 0; i < verdicts->count; i++)
        json_array_append_new(list, verdict_json(&verdicts->items[i], &arena));
    arena_clear(&arena);
    return list;
}
