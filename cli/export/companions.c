#include "cli/export/companions.h"

#include "cli/targets/targets.h"
#include "common/base/memory.h"
#include "engine/vllm/lora.h"
#include "engine/vllm/lora_experts.h"

/* It has the shrink file's first problem and no entries, so it stays as long as that file does. */
static struct release_file *companion_of(const struct release_file *shrink, const char *name,
                                         const char *content, struct arena *arena) {
    struct release_file *file = arena_array(arena, 1, sizeof *file);
    struct release_shape *shape = arena_array(arena, 1, sizeof *shape);
    *shape = *shrink->shapes[0];
    shape->entry_count = 0;
    *file = (struct release_file){0,
                                  layout_lora_moe.id,
                                  shrink->device_name,
                                  arena_text(arena, name),
                                  arena_text(arena, content),
                                  arena_array(arena, 1, sizeof shape),
                                  1};
    file->shapes[0] = shape;
    return file;
}

void companions_add(const struct selection *selection, const struct options *options,
                    struct named_files *named) {
    for (size_t i = 0, count = named->count; i < count; i++) {
        struct named_file shrink = named->items[i];
        struct file_name parsed;
        struct vllm_install vllm = {0};
        struct error ignored;
        if (shrink.layout != &layout_lora_shrink ||
            !layout_parse_name(shrink.name, &parsed, &ignored))
            continue;
        bool found = targets_find_vllm(options, &vllm, &ignored);
        g_autoptr(GHashTable) files =
            lora_experts_files(selection->models, parsed.device, found ? &vllm : NULL);
        g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(files), (GCompareFunc)g_strcmp0);
        for (const GList *name = names; name; name = name->next)
            *ARRAY_APPEND(named->items, named->count) = (struct named_file){
                companion_of(shrink.file, name->data, g_hash_table_lookup(files, name->data),
                             &selection->release->arena),
                &layout_lora_moe, xstrdup(name->data), shrink.truncated};
        vllm_install_free(&vllm);
    }
}
