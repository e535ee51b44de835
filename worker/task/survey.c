#include "worker/task/survey.h"

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "engine/vllm/backends.h"
#include "worker/child/answer.h"

#include <stdlib.h>

struct survey *survey_new(struct message *message, const struct job *job) {
    struct survey *survey = xcalloc(1, sizeof *survey);
    *survey = (struct survey){.message = *message,
                              .wire = message->envelope->survey,
                              .kernel_folder = xstrdup(job->kernel_folder),
                              .kind = job->kind};
    return survey;
}

void survey_free(struct survey *survey) {
    message_free(&survey->message);
    free(survey->kernel_folder);
    free(survey);
}

json_t *survey_request(const struct survey *survey, size_t most) {
    json_t *cells = json_array();
    for (size_t i = 0; i < survey->wire->n_cells && i < most; i++) {
        const Wire__Cell *cell = survey->wire->cells[i];
        json_array_append_new(cells, json_pack("{s:o, s:I}", "problem",
                                               json_loads(cell->problem_json, 0, NULL), "batch",
                                               (json_int_t)cell->batch));
    }
    return json_pack("{s:s, s:o, s:o, s:o}", "op", "survey", "kernel",
                     json_text(survey->kernel_folder), "serve_flags",
                     backend_kernel_flags((const char *const *)survey->wire->serve_flags,
                                          survey->wire->n_serve_flags),
                     "cells", cells);
}

static void send_offer(const Wire__Survey *survey, Wire__Offer *offer, struct uplink *uplink) {
    offer->job = survey->job;
    offer->card = survey->card;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_OFFER;
    envelope.offer = offer;
    uplink_send(uplink, &envelope);
}

void survey_refuse(const Wire__Survey *survey, const char *reason, struct uplink *uplink) {
    Wire__Offer offer = WIRE__OFFER__INIT;
    offer.refusal = answer_tidy_message(reason);
    log_info("card %s cannot tune %s: %s", survey->card, survey->kernel, offer.refusal);
    send_offer(survey, &offer, uplink);
    free(offer.refusal);
}

char *survey_environment(const struct survey *survey, const json_t *answer,
                         const struct device *device) {
    if (answer_status(answer) != TRIAL_OK)
        return NULL;
    json_t *toolchain = json_object_get(answer, "toolchain");
    json_t *environment = json_pack(
        "{s:s, s:s, s:o, s:o, s:s, s:o, s:s, s:s, s:b, s:o}", "kernel", survey->wire->kernel,
        "backend", device->backend, "device_model", json_text(device->model), "device_name",
        json_text(json_get_string(answer, "device_name", device->name)), "pci_id", device->pci_id,
        "driver", json_text(device->driver), "source_hash",
        json_get_string(answer, "source_hash", survey->wire->kernel_hash), "timing",
        json_get_string(answer, "timing", "unknown"), "simulated",
        device->simulated || json_get_bool(answer, "simulated"), "toolchain",
        json_is_object(toolchain) ? json_incref(toolchain) : json_object());
    char *text = json_compact(environment);
    json_decref(environment);
    return text;
}

/* NULL unless the member is an object with something in it. */
static char *member_text(const json_t *object, const char *key) {
    const json_t *member = json_object_get(object, key);
    return json_object_size(member) ? json_compact(member) : NULL;
}

static Wire__CellPlan *plan_new(const json_t *given) {
    Wire__CellPlan *plan = xcalloc(1, sizeof *plan);
    wire__cell_plan__init(plan);
    plan->specialisation = (char *)json_get_string(given, "specialisation", "");
    int64_t binaries = json_get_int(given, "binaries", 1);
    plan->binaries = binaries > 0 ? (uint32_t)binaries : 1;
    plan->default_json = member_text(given, "default");
    plan->shipped_json = member_text(given, "shipped");
    plan->notes_json = member_text(given, "notes");
    return plan;
}

static void plan_free(Wire__CellPlan *plan) {
    free(plan->default_json);
    free(plan->shipped_json);
    free(plan->notes_json);
    free(plan);
}

void survey_offer(const struct survey *survey, const json_t *answer, const char *environment,
                  const double seconds[PHASES], struct uplink *uplink) {
    const json_t *plans = json_object_get(answer, "plans");
    if (answer_status(answer) != TRIAL_OK) {
        survey_refuse(survey->wire, answer_message(answer), uplink);
        return;
    }
    if (json_array_size(plans) != survey->wire->n_cells) {
        survey_refuse(survey->wire, "the runner did not plan every cell", uplink);
        return;
    }
    Wire__Offer offer = WIRE__OFFER__INIT;
    offer.environment_json = (char *)environment;
    offer.space_json = member_text(answer, "space");
    for (size_t i = 0; i < json_array_size(plans); i++)
        *ARRAY_APPEND(offer.plans, offer.n_plans) = plan_new(json_array_get(plans, i));
    Wire__Offer__SecondsEntry entries[PHASES], *pointers[PHASES];
    LEDGER_TO_WIRE(seconds, offer, entries, pointers, wire__offer__seconds_entry__init);
    send_offer(survey->wire, &offer, uplink);
    for (size_t i = 0; i < offer.n_plans; i++)
        plan_free(offer.plans[i]);
    free(offer.plans);
    free(offer.space_json);
}
