#include "engine/vllm/backends.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

const char *backend_name(const char *class) {
    /* The first whose word is in the class's name. */
    static const struct {
        const char *word, *name;
    } libraries[] = {
        {"FlashInferFp8DeepGEMM", "FlashInfer and DeepGEMM"},
        {"TritonOrDeepGemm", "DeepGEMM or Triton"},
        {"FlashInfer", "FlashInfer"},
        {"DeepGemm", "DeepGEMM"},
        {"Cutlass", "CUTLASS"},
        {"Marlin", "Marlin"},
        {"Aiter", "AITER"},
        {"XPUFp8", "oneDNN"},
        {"Triton", "Triton"},
        {"_kernel", "Triton"},
    };
    for (size_t i = 0; class && i < ARRAY_LENGTH(libraries); i++)
        if (strstr(class, libraries[i].word))
            return libraries[i].name;
    return class ? class : "an unnamed kernel";
}

const char *const *backend_flags(const json_t *model, const struct layout *layout,
                                 struct arena *arena) {
    const json_t *words = json_object_get(model, "serve_flags");
    const char **flags = arena_array(arena, json_array_size(words) + 1, sizeof *flags);
    for (size_t i = 0, count = 0; layout->switches && i + 1 < json_array_size(words); i += 2) {
        const char *flag = json_string_value(json_array_get(words, i)),
                   *value = json_string_value(json_array_get(words, i + 1));
        if (value && text_is_choice(flag, layout->switches)) {
            flags[count++] = flag;
            flags[count++] = value;
        }
    }
    return flags;
}

const char *backend_doubt(const json_t *model, const struct verdict_part *part,
                          struct arena *arena) {
    /* A stand-in for the card does not choose as the card would. */
    const json_t *chosen =
        json_get_bool(model, "stand_in") ? NULL : json_object_get(model, "stock");
    for (size_t i = 0; part->layout->switches && i < part->layer_count; i++) {
        for (size_t j = 0; j < json_array_size(chosen); j++) {
            const json_t *layer = json_array_get(chosen, j);
            const char *class = json_get_string(layer, "class", NULL);
            if (class && text_equal(json_get_string(layer, "layer", NULL), part->layers[i].name) &&
                !strstr(part->stock, backend_name(class)))
                return arena_keep(arena,
                                  xasprintf("vLLM runs this model's %s with %s, and %s was timed",
                                            part->layers[i].name, class, part->stock),
                                  free);
        }
    }
    return NULL;
}

json_t *backend_kernel_flags(const char *const *words, size_t count) {
    json_t *kept = json_array();
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name =
            g_strdelimit(g_strndup(words[i], strcspn(words[i], "=.")), "_", '-');
        bool has_value = text_is_choice(name, "--linear-backend|--moe-backend|--kernel-config");
        bool value_follows = has_value && !strchr(words[i], '=');
        if (value_follows && (i + 1 == count || *words[i + 1] == '-'))
            continue;
        if (has_value || text_equal(name, "--enable-lora"))
            json_array_append_new(kept, json_text(words[i]));
        if (value_follows)
            json_array_append_new(kept, json_text(words[++i]));
    }
    return kept;
}
