#include "common/model/model.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/model/family.h"
#include "common/model/methods.h"

#include <stdlib.h>

static const char *architecture_of(const json_t *config) {
    const json_t *listed = json_object_get(config, "architectures");
    return json_string_value(json_is_array(listed) ? json_array_get(listed, 0) : listed);
}

static const json_t *text_model(const json_t *config) {
    const json_t *thinker = fields_member(config, "thinker_config");
    struct fields outer = {thinker ? thinker : config};
    const json_t *text = fields_find(&outer, "text_config|llm_config|language_config");
    return json_is_object(text) ? text : config;
}

/* What the config calls the model, or NULL. */
static const char *kind_of(const json_t *config) {
    const char *type = json_get_string(config, "model_type", NULL);
    const char *architecture = architecture_of(config);
    return architecture ? architecture : json_get_string(text_model(config), "model_type", type);
}

/* NULL if there is none. */
static const struct family *find_family(const json_t *config, struct model *model) {
    const json_t *text = text_model(config);
    const char *architecture = architecture_of(config), *basis = architecture_of(text);
    const struct family *family = family_of_architecture(architecture);
    if (family)
        return family;
    if (!(family = family_of_architecture(basis)))
        family = family_of_type(basis = json_get_string(text, "model_type", NULL));
    if (family && architecture)
        model->guess = xasprintf("its layers are taken to be those of %.80s", basis);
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
    const struct family *family = find_family(config, model);
    const json_t *text = text_model(config);
    struct quantisation *quantisation = methods_read(
        either_level(config, "quantization_config", "compression_config"), text != config, error);
    if (!quantisation)
        return false;
    model->dtype = dtype_of(config);
    bool ok = family_add_layers(family, text, quantisation, model, error);
    quantisation_free(quantisation);
    if (!ok && !family)
        error_prefix(error,
                     "the architecture %.80s is unknown, and the usual keys do not describe it",
                     kind_of(config));
    if (model->guess) {
        char *assumed = model->guess;
        model->guess =
            xasprintf("the architecture %.80s is unknown, so %s", kind_of(config), assumed);
        free(assumed);
    }
    model_trim_draft(model);
    return ok && check_sizes(model, error);
}

bool model_check(const struct model_source *source, struct error *error) {
    int64_t layers = 0;
    if (!kind_of(source->config))
        return error_set(error, ERROR_INPUT,
                         "%s: it has neither \"architectures\" nor \"model_type\": give the "
                         "model's config.json",
                         source->path);
    if (json_to_int(fields_member(text_model(source->config), "num_hidden_layers"), &layers) &&
        layers > MODEL_MAX_LAYERS)
        return error_set(error, ERROR_INPUT, "%s: num_hidden_layers is over the limit of %d",
                         source->path, MODEL_MAX_LAYERS);
    return true;
}

struct model *model_read(const struct model_source *source, struct error *error) {
    if (!model_check(source, error))
        return NULL;
    struct model *model = xcalloc(1, sizeof *model);
    model->name = xstrdup(source->name);
    if (read_config(model, source->config, error))
        return model;
    error_prefix(error, "%s", source->path);
    model_close(model);
    return NULL;
}

struct model *model_open(const char *argument, struct error *error) {
    struct model_source source;
    if (!model_source_open(argument, &source, error))
        return NULL;
    struct model *model = model_read(&source, error);
    model_source_free(&source);
    return model;
}

void model_close(struct model *model) {
    if (!model)
        return;
    free(model->name);
    free(model->guess);
    free(model->layers);
    free(model);
}

static bool same_extent(const struct extent *left, const struct extent *right) {
    return left->units == right->units && left->unit_size == right->unit_size;
}

static bool same_work(const struct model_layer *left, const struct model_layer *right) {
    bool same = scheme_equal(&left->scheme, &right->scheme) &&
                same_extent(&left->input, &right->input) && left->experts == right->experts &&
                left->top_k == right->top_k && left->held.width == right->held.width &&
                left->held.count == right->held.count && left->ungated == right->ungated;
    for (size_t i = 0; i < LAYER_MAX_PARTS; i++)
        same = same && same_extent(&left->outputs[i], &right->outputs[i]);
    return same;
}

void model_add_layer(struct model *model, const struct model_layer *layer) {
    for (size_t i = 0; i < model->layer_count; i++) {
        struct model_layer *known = &model->layers[i];
        if (text_equal(known->name, layer->name) && same_work(known, layer) &&
            text_equal(known->kernel_class, layer->kernel_class)) {
            known->count += layer->count;
            return;
        }
    }
    *ARRAY_APPEND(model->layers, model->layer_count) = *layer;
}

void model_trim_draft(struct model *model) {
    size_t kept = 0;
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct model_layer *layer = &model->layers[i];
        bool idle = layer->draft && !model->speculates, needless = idle && !layer->experts;
        for (size_t other = 0; idle && other < kept; other++)
            needless |= same_work(&model->layers[other], layer);
        if (!needless)
            model->layers[kept++] = *layer;
    }
    model->layer_count = kept;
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
    struct model_layer *stored = model->layers;
    size_t count = model->layer_count;
    model->layers = NULL;
    model->layer_count = 0;
    for (size_t i = 0; i < count; i++) {
        stored[i].scheme = stored[i].seldom_quantised ? scheme_usual(QUANT_NONE) : assumed;
        stored[i].excluded = false;
        stored[i].kernel_class = NULL;
        model_add_layer(model, &stored[i]);
    }
    free(stored);
    model_trim_draft(model);
    return true;
}
