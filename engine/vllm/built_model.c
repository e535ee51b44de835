#include "engine/vllm/built_model.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "common/kernel/row.h"

#include <glib.h>

struct built_layer {
    const char *layer, *implementation;
    json_t *format, *slices;
    int64_t count, K;
    int64_t E, N, ep, top_k, all_experts, width; /* of experts */
    bool uneven, bias, ungated, latent, draft;
};

#define ROW struct built_layer
static const struct row_type LAYER = ROW_TYPE(
    COLUMN(layer), COLUMN_AS("class", implementation), COLUMN(format), COLUMN(slices),
    COLUMN(count), COLUMN(K), COLUMN(E), COLUMN(N), COLUMN(ep), COLUMN(top_k), COLUMN(all_experts),
    COLUMN(width), COLUMN(uneven), COLUMN(bias), COLUMN(ungated), COLUMN(latent), COLUMN(draft));
#undef ROW
#define ROW struct scheme
static const struct row_type SCHEME =
    ROW_TYPE(COLUMN(block_n), COLUMN(block_k), COLUMN(group_size), COLUMN(zero_points),
             COLUMN(g_idx), COLUMN(channel_scales), COLUMN(static_inputs));
#undef ROW
#define ROW struct mamba
static const struct row_type MAMBA =
    ROW_TYPE(COLUMN(count), COLUMN(heads), COLUMN(head_size), COLUMN(state_size), COLUMN(groups),
             COLUMN(state_dtype));
#undef ROW

static struct scheme read_scheme(const json_t *stored, enum checkpoint_format format) {
    const char *name = json_get_string(stored, "quant", "");
    struct scheme scheme = {.format = format};
    if (!quant_parse(name, &scheme.quant))
        return scheme_other("%s", name);
    row_read(&SCHEME, stored, &scheme, NULL);
    scheme.format = scheme.quant == QUANT_NONE ? FORMAT_PLAIN : format;
    return scheme;
}

static struct extent whole(int64_t width) {
    return (struct extent){1, width, SHARING_WHOLE, "widths"};
}

static bool add_layer(struct model *model, const json_t *given, enum checkpoint_format format) {
    struct built_layer built = {0};
    row_read(&LAYER, given, &built, NULL);
    struct model_layer layer = {
        .name = g_intern_string(built.layer),
        .count = built.count,
        .scheme = read_scheme(built.format, format),
        .draft = built.draft,
        .input = whole(built.K),
        .outputs = {{built.width, 1, SHARING_SPLIT, "widths"}},
        .experts = built.all_experts,
        .top_k = built.top_k,
        .bias = built.bias,
        .ungated = built.ungated,
        .latent = built.latent,
        .held = {built.E, built.N, built.ep, built.uneven},
        .kernel_class = g_intern_string(built.implementation),
    };
    layer.seldom_quantised = layer.scheme.quant == QUANT_NONE && format != FORMAT_PLAIN;
    /* Parts beyond the last that a layer can hold are added to it. */
    for (size_t i = 0; i < json_array_size(built.slices); i++) {
        struct extent *part = &layer.outputs[MIN(i, LAYER_MAX_PARTS - 1)];
        *part = whole((i < LAYER_MAX_PARTS ? 0 : part->unit_size) +
                      json_integer_value(json_array_get(built.slices, i)));
    }
    int64_t width = built.E ? built.N : layer.outputs[0].unit_size;
    bool sound = layer.name && built.K > 0 && built.K <= MAX_DIMENSION && width > 0 &&
                 width <= MAX_DIMENSION && layer.outputs[0].units > 0;
    if (sound)
        model_add_layer(model, &layer);
    return sound;
}

struct model *built_model_read(json_t *answer, const char *name, struct error *error) {
    struct model *model = xcalloc(1, sizeof *model);
    bool half = text_equal(json_get_string(answer, "dtype", NULL), "float16");
    *model = (struct model){xstrdup(name), half ? "float16" : "bfloat16", .built = true,
                            .speculates = json_get_bool(answer, "speculates")};
    enum checkpoint_format format =
        checkpoint_format_of(json_get_string(answer, "quant_method", NULL),
                             json_get_string(answer, "packing_format", NULL));
    size_t i, left_out = 0;
    json_t *layer;
    json_array_foreach (json_object_get(answer, "layers"), i, layer)
        left_out += !add_layer(model, layer, format);
    model_trim_draft(model);
    row_read(&MAMBA, json_array_get(json_object_get(answer, "mamba"), 0), &model->mamba, NULL);
    model->mamba.state_dtype = g_intern_string(model->mamba.state_dtype);
    if (left_out)
        model->guess =
            xasprintf("%zu kinds of layer were left out, since they have no size", left_out);
    if (model->layer_count)
        return model;
    model_close(model);
    error_set(error, ERROR_FAILED, "the model that it built has none of vLLM's linear layers");
    return NULL;
}
