#include "engine/vllm/config.h"

#include "common/base/card.h"
#include "common/base/json.h"

static const struct layout *layout_for(bool moe) {
    return layout_find(moe ? "vllm-moe" : "vllm-dense");
}

char *vllm_device_name(const char *reported, bool moe, struct error *error) {
    return layout_device_name(layout_for(moe), reported, error);
}

const char *vllm_device_model(const char *name) {
    return card_model(name);
}

json_t *vllm_device_aliases(const char *name) {
    const char *const *all = card_aliases(name);
    return all ? json_pack("[ss]", all[0], all[1]) : json_pack("[o]", json_text(name));
}

bool vllm_device_same(const char *left, const char *right, bool moe) {
    return layout_same_device(layout_for(moe), left, right);
}

const char *vllm_device_backend(const char *name) {
    return card_backend(name);
}

char *vllm_file_name(const char *rule, const char *kernel, const json_t *problem,
                     const char *reported_device, struct error *error) {
    const struct layout *layout = layout_find(rule);
    return layout_file_name(layout ? layout : &layout_own, kernel, problem, reported_device, error);
}

bool vllm_name_parse(const char *file_name, struct vllm_name *name, struct error *error) {
    if (!layout_parse_name(file_name, &name->name, error))
        return false;
    name->kind = name->name.layout == &layout_own        ? VLLM_FILE_TUNEFLEET
                 : name->name.layout == layout_for(true) ? VLLM_FILE_MOE
                                                         : VLLM_FILE_DENSE;
    snprintf(name->device, sizeof name->device, "%s", name->name.device);
    return true;
}

json_t *vllm_name_problem(const struct vllm_name *name, struct error *error) {
    return layout_name_problem(&name->name, error);
}

void vllm_config_parse(const char *file_name, const char *bytes, size_t length,
                       struct vllm_config *config) {
    struct config_file file;
    config_file_parse(file_name, bytes, length, &file);
    *config = (struct vllm_config){json_array(), file.errors};
    for (size_t i = 0; i < file.entry_count; i++)
        json_array_append_new(config->entries,
                              json_pack("{sIsO}", "batch", (json_int_t)file.entries[i].batch,
                                        "config", file.entries[i].config));
    config_file_free(&file);
}

void vllm_config_free(struct vllm_config *config) {
    json_decref(config->entries);
    *config = (struct vllm_config){0};
}
