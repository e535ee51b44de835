#include "common/model/model.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/model/family.h"
#include "common/model/fields.h"

#include <stdlib.h>

static const char *architecture_of(const json_t *config) {
    const json_t *listed = json_object_get(config, "architectures");
    return json_string_value(json_is_array(listed) ? json_array_get(listed, 0) : listed);
}

static const json_t *text_model(const json_t *config) {
    const json_t *thinker = fields_member(config, "thinker_config");
    const json_t *text = fields_member(thinker ? thinker : config, "text_config");
    return json_is_object(text) ? text : config;
}

static const struct family *find_family(const json_t *config, struct model *model,
                                        struct error *error) {
    const json_t *text = text_model(config);
    const char *architecture = architecture_of(config);
    const char *type = json_get_string(text, "model_type", NULL);
    const struct family *family = family_of_architecture(architecture);
    if (family)
        return family;
    const char *basis = architecture_of(text);
    if (!(family = family_of_architecture(basis)))
        family = family_of_type(basis = type);
    if (family && architecture)
        model->guess = xasprintf("the architecture %.80s is unknown, so its layers are taken to be "
                                 "those of %.80s; check them against vLLM's log with --from-log",
                                 architecture, basis);
    if (!family && !architecture && !type)
        error_set(error, ERROR_INPUT,
                  "it has neither \"architectures\" nor \"model_type\": give the model's "
                  "config.json");
    else if (!family)
        error_set(error, ERROR_INPUT,
                  "the architecture %.80s is unknown: take its shapes from vLLM's log with "
                  "--from-log, or give them with --shape and --moe-shape",
                  architecture ? architecture : type);
    return family;
}

static const json_t *either_level(const json_t *config, const char *key, const char *other_key) {
    const json_t *levels[] = {config, text_model(config)};
    for (size_t i = 0; i < ARRAY_LENGTH(levels); i++) {
        const json_t *value = fields_member(levels[i], key);
        if (value || (value = fields_member(levels[i], other_key)))
            return value;
    }
    return NULL;
}

/* A float32 checkpoint is served in bfloat16. */
static const char *dtype_of(const json_t *config) {
    const char *dtype = json_string_value(either_level(config, "dtype", "torch_dtype"));
    bool half = text_equal(dtype, "float16") || text_equal(dtype, "torch.float16") ||
                text_equal(dtype, "half");
    return half ? "float16" : "bfloat16";
}

static bool check_sizes(const struct model *model, struct error *error) {
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct model_layer *layer = &model->layers[i];
        int64_t outputs = 0;
        for (size_t part = 0; part < LAYER_MAX_PARTS; part++)
            outputs += layer->outputs[part].units * layer->outputs[part].unit_size;
        if (outputs > MAX_DIMENSION || layer->input.units * layer->input.unit_size > MAX_DIMENSION)
            return error_set(error, ERROR_INPUT, "%s has a dimension over the limit of %d",
                             layer->name, MAX_DIMENSION);
    }
    return true;
}

static bool read_config(struct model *model, const json_t *config, struct error *error) {
    if (!json_is_object(config))
        return error_set(error, ERROR_INPUT, "a model's config.json must hold one JSON object");
    const struct family *family = find_family(config, model, error);
    if (!family)
        return false;
    const json_t *text = text_model(config);
    struct quantisation *quantisation = quantisation_parse(
        either_level(config, "quantization_config", "compression_config"), text != config, error);
    bool ok = quantisation && family_add_layers(family, text, quantisation, model, error);
    quantisation_free(quantisation);
    model->dtype = dtype_of(config);
    return ok && check_sizes(model, error);
}

struct model *model_from_config(const char *name, const json_t *config, struct error *error) {
    struct model *model = xcalloc(1, sizeof *model);
    model->name = xstrdup(name);
    text_scrub(model->name, false);
    if (read_config(model, config, error))
        return model;
    model_close(model);
    return NULL;
}

void model_close(struct model *model) {
    if (!model)
        return;
    free(model->name);
    free(model->guess);
    free(model->layers);
    free(model);
}

const struct scheme *model_scheme(const struct model *model) {
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].scheme.quant != QUANT_NONE)
            return &model->layers[i].scheme;
    return &model->layers[0].scheme;
}

bool model_assume(struct model *model, enum quant quant) {
    bool plain = model_scheme(model)->quant == QUANT_NONE;
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].scheme.quant == quant && (quant != QUANT_NONE || plain))
            return false;
    struct scheme assumed = scheme_usual(quant);
    /* Only these flags are harmless on the checkpoint that was given, too. */
    assumed.format = plain && !quant_is_grouped(quant) ? FORMAT_PLAIN : FORMAT_UNKNOWN;
    size_t kept = 0;
    for (size_t i = 0; i < model->layer_count; i++) {
        struct model_layer layer = model->layers[i];
        layer.scheme = layer.seldom_quantised ? scheme_usual(QUANT_NONE) : assumed;
        layer.excluded = false;
        size_t same = 0;
        while (same < kept && !text_equal(model->layers[same].name, layer.name))
            same++;
        if (same < kept)
            model->layers[same].count += layer.count;
        else
            model->layers[kept++] = layer;
    }
    model->layer_count = kept;
    return true;
}
