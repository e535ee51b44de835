#include "common/model/builder.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <glib.h>
#include <inttypes.h>

enum {
    MAX_LAYER_KINDS = 4096
};

int64_t builder_size(struct builder *builder, const char *key) {
    return fields_size(&builder->fields, key);
}

int64_t builder_optional(struct builder *builder, const char *key, int64_t fallback) {
    return fields_int(&builder->fields, key, fallback, fallback ? 1 : 0);
}

bool builder_has(const struct builder *builder, const char *key) {
    return fields_find(&builder->fields, key);
}

const char *builder_layer_type(struct builder *builder, const char *key) {
    const json_t *types = fields_array(&builder->fields, key);
    const char *type = json_string_value(json_array_get(types, (size_t)builder->index));
    if (types && !type)
        fields_fail(&builder->fields, "%s has no word for layer %" PRId64, key, builder->index);
    return type;
}

bool builder_lists(struct builder *builder, const json_t *list, const char *key, int64_t number) {
    for (size_t i = 0; i < json_array_size(list) && !builder->fields.failed; i++) {
        int64_t listed;
        if (i == MODEL_MAX_LAYERS || !json_to_int(json_array_get(list, i), &listed))
            fields_fail(&builder->fields, "%s must list layer numbers", key);
        else if (listed == number)
            return true;
    }
    return false;
}

struct extent extent_whole(int64_t width) {
    return (struct extent){1, width, SHARING_WHOLE};
}

struct extent extent_split(int64_t units, int64_t unit_size, const char *what) {
    return (struct extent){units, unit_size, SHARING_SPLIT, what};
}

struct model_layer builder_linear(struct extent output, struct extent input) {
    return (struct model_layer){.outputs = {output}, .input = input};
}

/* Each of `names`, followed by each of `endings` ("a|b"). Takes over `names`. */
static char **each_with(char **names, const char *endings) {
    char **words = g_strsplit(endings, "|", -1);
    GPtrArray *joined = g_ptr_array_new();
    for (char **name = names; *name; name++)
        for (char **word = words; *word; word++)
            g_ptr_array_add(joined, g_strjoin(".", *name, *word, NULL));
    g_ptr_array_add(joined, NULL);
    g_strfreev(words);
    g_strfreev(names);
    return (char **)g_ptr_array_free(joined, false);
}

void builder_add_layer(struct builder *builder, const char *parent, const char *module,
                       const char *stored, struct model_layer layer) {
    if (builder->model->layer_count == MAX_LAYER_KINDS)
        fields_fail(&builder->fields, "it has more than %d kinds of layer", MAX_LAYER_KINDS);
    if (builder->fields.failed)
        return;
    char *block = g_strdup_printf("layers.%" PRId64, builder->index);
    char *modules = g_strjoin("|", module, stored, NULL);
    char **names = g_strsplit(builder->draft_prefixes ? builder->draft_prefixes : block, "|", -1);
    names = each_with(each_with(names, parent), modules);
    builder->fields.failed =
        !quantisation_scheme(builder->quantisation, (const char *const *)names, &layer.scheme,
                             &layer.excluded, builder->fields.error);
    g_strfreev(names);
    g_free(modules);
    g_free(block);
    /* DeepSeek-V4 states its experts' type apart from its quantization_config. */
    if (layer.experts && layer.scheme.quant == QUANT_FP8_BLOCK &&
        text_equal(fields_text(&builder->fields, "expert_dtype", NULL), "fp4"))
        layer.scheme = scheme_other("mxfp4");
    layer.name = layer.name ? layer.name : module;
    layer.draft = builder->draft_prefixes;
    layer.count = 1;
    if (!builder->fields.failed)
        model_add_layer(builder->model, &layer);
}
