#include "cli/report/report.h"
#include "common/base/json.h"
#include "common/proof/proof.h"
#include "common/release/release_json.h"
#include "engine/verdict/wording.h"

#define ROW struct entry_ratios
static const struct row_type RATIOS =
    ROW_TYPE(COLUMN(speedup), COLUMN(eager_speedup), COLUMN(shipped_speedup), COLUMN(tflops),
             COLUMN(gb_per_s), COLUMN(stock_speedup), COLUMN(over_floor));
static const struct row_type SPEEDUPS = ROW_TYPE(COLUMN(speedup), COLUMN(eager_speedup));
#undef ROW

#define ROW struct release_entry
static const struct row_type TOTAL =
    ROW_TYPE(COLUMN(batch), COLUMN(default_us), COLUMN(time_us), COLUMN(vendor_us),
             COLUMN(default_eager_us), COLUMN(eager_us));
#undef ROW

#define ROW struct report_model
static const struct row_type MODEL =
    ROW_TYPE(COLUMN(name), COLUMN(tp), COLUMN(ep), COLUMN(layers), COLUMN(binaries),
             COLUMN(serve_stock), COLUMN(serve_tuned), COLUMN(benchmark));
#undef ROW

/* Takes over `row`, and gives it back. */
static json_t *with_ratios(json_t *row, const struct row_type *which,
                           const struct release_entry *entry) {
    struct entry_ratios ratios = figure_ratios(entry);
    json_object_update_new(row, row_json_with_nulls(which, &ratios, ""));
    return row;
}

static json_t *shape_json(const struct release_shape *shape, const struct figures *figures) {
    json_t *object = release_shape_json(shape), *rows = json_array();
    for (size_t i = 0; i < shape->entry_count; i++) {
        const struct release_entry *entry = &shape->entries[i];
        if (entry->in_file)
            json_array_append_new(rows, with_ratios(release_entry_json(entry), &RATIOS, entry));
    }
    json_object_set_new(object, "name", json_text(shape->file->name));
    json_object_update_new(object, figures_json(figures));
    json_object_set_new(object, "entries", rows);
    return object;
}

static json_t *model_json(const struct report_model *model) {
    json_t *object = row_json_with_nulls(&MODEL, model, "binaries"), *totals = json_array();
    for (size_t i = 0; i < model->batch_count; i++) {
        const struct release_entry *total = &model->forward_pass[i];
        json_array_append_new(
            totals, with_ratios(row_json_with_nulls(&TOTAL, total, ""), &SPEEDUPS, total));
    }
    json_object_set_new(object, "forward_pass", totals);
    return object;
}

json_t *report_json(const struct report *report) {
    const struct selection *selection = report->selection;
    const struct release_heading *heading = &selection->release->heading;
    json_t *shapes = json_array(), *models = json_array(), *environments = json_object();
    for (size_t i = 0; i < selection->shape_count; i++)
        json_array_append_new(shapes, shape_json(selection->shapes[i], &report->figures[i]));
    for (size_t i = 0; i < report->model_count; i++)
        json_array_append_new(models, model_json(&report->models[i]));
    for (size_t i = 0; i < report->environments->len; i++) {
        const struct release_environment *environment = report->environments->pdata[i];
        json_object_set_new(environments, environment->fingerprint,
                            release_environment_json(environment));
    }
    json_t *proofs = json_array();
    for (size_t i = 0; i < report->proofs->len; i++)
        json_array_append_new(proofs, proof_to_json(report->proofs->pdata[i]));
    return json_pack("{sI ss ss ss sb sb so sI sI so so so so so so so}", "release",
                     (json_int_t)heading->release, "device_model", heading->device_model, "channel",
                     heading->channel, "created_at", heading->created_at, "simulated",
                     report->simulated, "for_vllm", report->for_vllm, "overall",
                     figures_json(&report->overall), "binaries", (json_int_t)report->binaries,
                     "default_binaries", (json_int_t)report->default_binaries, "models", models,
                     "files", shapes, "environments", environments, "missing",
                     gaps_json(&selection->missing), "stale", gaps_json(&selection->stale),
                     "proofs", proofs, "verdict", verdicts_json(&selection->verdicts));
}
