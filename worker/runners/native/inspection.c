#include "worker/runners/native/inspection.h"

#include "common/base/json.h"

#include <glib.h>
#include <math.h>
#include <sodium.h>

static const char *const fill_names[] = {"nan", "positive", "negative", "timed"};

static bool call_once(const struct inspection *inspection, struct fault *fault) {
    double microseconds;
    return call_time(inspection->call, inspection->cell, inspection->queue, 1, inspection->timeout,
                     &microseconds, fault);
}

static bool launch(const struct inspection *inspection, enum fill before, struct fault *fault) {
    return cell_reset(inspection->cell, inspection->queue, before, fault) &&
           (before == FILL_TIMED ||
            call_poison_scratch(inspection->call, inspection->queue, fault)) &&
           call_once(inspection, fault) &&
           cell_download(inspection->cell, inspection->queue, fault);
}

static uint64_t digest(const struct cell *cell) {
    uint64_t key[crypto_shorthash_KEYBYTES / sizeof(uint64_t)] = {0}, bits = 0;
    for (size_t i = 0; i < cell->tensor_count; i++) {
        const struct tensor *tensor = cell->tensors[i];
        if (!tensor_role_is_result(tensor->role))
            continue;
        key[0] = bits;
        crypto_shorthash((uint8_t *)&bits, tensor->host, tensor->shape.bytes, (uint8_t *)key);
    }
    return bits;
}

void inspection_add(struct inspection *inspection, enum fill before,
                    const struct comparison *comparison) {
    if (!inspection->launches) {
        inspection->launches = json_array();
        inspection->first = *comparison;
    }
    inspection->layer_l2 = fmax(inspection->layer_l2, comparison->layer_l2);
    json_array_append_new(inspection->launches,
                          json_pack("{ss so}", "before", fill_names[before], "outputs",
                                    comparison_to_json(comparison)));
}

static bool inspect(struct inspection *inspection, enum fill before, struct fault *fault) {
    if (!launch(inspection, before, fault))
        return false;
    uint64_t bits = digest(inspection->cell);
    struct comparison comparison = {0};
    if (inspection->launches && bits == inspection->first_bits) {
        comparison = inspection->first;
    } else {
        cell_compare(inspection->cell, &comparison);
        inspection->varies |= inspection->launches != NULL;
    }
    if (!inspection->launches)
        inspection->first_bits = bits;
    inspection_add(inspection, before, &comparison);
    return true;
}

bool inspection_run(struct inspection *inspection, size_t count, struct fault *fault) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = inspect(inspection, json_array_size(inspection->launches) % FILL_TIMED, fault);
    return ok;
}

bool inspection_run_again(struct inspection *inspection, struct fault *fault) {
    return cell_reset(inspection->cell, inspection->queue, FILL_TIMED, fault) &&
           call_once(inspection, fault) && inspect(inspection, FILL_TIMED, fault);
}

bool inspection_audit(struct inspection *inspection, size_t copies, struct fault *fault) {
    return cell_audit(inspection->cell, inspection->queue, copies, &inspection->damage, fault);
}

json_t *inspection_report(const struct inspection *inspection) {
    double overall = 0, patch = 0;
    json_int_t non_finite = 0;
    size_t i, j;
    json_t *checked, *figures;
    json_array_foreach (inspection->launches, i, checked) {
        json_array_foreach (json_object_get(checked, "outputs"), j, figures) {
            overall = fmax(overall, json_get_real(figures, "relative_l2", 0));
            patch = fmax(patch, json_get_real(figures, "worst_patch", 0));
            non_finite = MAX(non_finite, json_get_int(figures, "non_finite", 0));
        }
    }
    const struct cell_damage *damage = &inspection->damage;
    return json_pack(
        "{sf sf sI sb ss* ss* so* ss sO*}", "relative_l2", overall, "worst_patch", patch,
        "non_finite", non_finite, "guards_intact", !damage->overran_output, "changed_input",
        damage->changed_input, "overran_input", damage->overran_input, "layer_l2",
        inspection->first.has_layer ? json_real(inspection->layer_l2) : NULL, "reference",
        inspection->cell->operation ? "built-in" : "default", "launches", inspection->launches);
}

bool inspection_adopt(struct inspection *inspection, struct fault *fault) {
    /* What it does to its inputs counts against it in its own trial. */
    if (!launch(inspection, FILL_NAN, fault) || !inspection_audit(inspection, 1, fault))
        return false;
    struct error error;
    bool usable = !inspection->damage.overran_output ||
                  error_set(&error, ERROR_FAILED, "wrote outside an output tensor");
    for (size_t i = 0; usable && i < inspection->cell->tensor_count; i++) {
        struct tensor *tensor = inspection->cell->tensors[i];
        usable = !tensor_role_is_result(tensor->role) || compare_adopt(tensor, &error);
    }
    return usable ||
           fault_set(fault, TRIAL_WRONG, "the default config, whose output is the reference, %s",
                     error.message);
}

void inspection_free(struct inspection *inspection) {
    json_decref(inspection->launches);
}
