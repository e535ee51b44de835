#include "engine/layout.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/foreign.h"

#include <fnmatch.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* A name belongs to the first layout whose pattern takes it. */
#define EACH_LAYOUT(DO)                                                                            \
    DO(layout_dense)                                                                               \
    DO(layout_moe)                                                                                 \
    DO(layout_mamba)                                                                               \
    DO(layout_fp8_choices)                                                                         \
    DO(layout_int8_choices)                                                                        \
    DO(layout_own)                                                                                 \
    DO(layout_lora_moe)                                                                            \
    DO(layout_lora_expand)                                                                         \
    DO(layout_lora_shrink)

#define DECLARE(name) extern const struct layout name;
#define POINT_AT(name) &(name),
EACH_LAYOUT(DECLARE)
const struct layout *const layouts[] = {EACH_LAYOUT(POINT_AT) NULL};

const struct layout *layout_find(const char *id) {
    const struct layout *const *layout = layouts;
    while (*layout && !text_equal((*layout)->id, id))
        layout++;
    return *layout;
}

/* A config means something only for the kernel that it was timed on. */
const struct layout *layout_of_kernel(const json_t *manifest, bool simulated) {
    const struct layout *asked = layout_find(json_get_string(manifest, "export", NULL));
    bool earned = asked && !simulated &&
                  text_equal(json_get_string(manifest, "name", ""), asked->kernel) &&
                  text_equal(json_get_string(manifest, "runner", NULL), "triton");
    return earned ? asked : &layout_own;
}

const struct layout *layout_of_name(const char *text) {
    const struct layout *const *layout = layouts;
    while (*layout && fnmatch((*layout)->pattern, text, 0) != 0)
        layout++;
    return *layout;
}

const struct layout *layout_earned_by(const char *kernel) {
    const struct layout *const *layout = layouts;
    while (*layout && !text_equal((*layout)->kernel, kernel))
        layout++;
    return *layout;
}

bool layout_serves_plugin(const char *kernel) {
    for (const struct layout *const *layout = layouts; *layout; layout++)
        if ((*layout)->in_plugin &&
            (text_equal((*layout)->kernel, kernel) || text_equal((*layout)->plugin_kernel, kernel)))
            return true;
    return false;
}

bool layout_is_served(const struct layout *layout) {
    return layout->in_config_folder || layout->package_folder;
}

bool layout_reaches_server(const struct layout *layout) {
    return layout_is_served(layout) || layout->in_plugin;
}

bool layout_is_tunable(const struct layout *layout) {
    json_t *kernels = kernel_built_in_names();
    bool tunable = layout->kernel && json_contains_text(kernels, layout->kernel);
    json_decref(kernels);
    return tunable;
}

static char *spell(const struct layout *layout, const char *reported) {
    char *word = card_word(reported);
    return layout->spell_device ? layout->spell_device(word) : word;
}

char *layout_device_name(const struct layout *layout, const char *reported, struct error *error) {
    char *name = spell(layout, reported);
    if (card_check_name(name, error))
        return name;
    free(name);
    return NULL;
}

static bool spelt_alike(const struct layout *layout, const char *left, const char *right) {
    g_autofree char *first = spell(layout, card_model(left));
    g_autofree char *second = spell(layout, card_model(right));
    return text_equal(first, second);
}

bool layout_same_device(const struct layout *layout, const char *left, const char *right) {
    for (const struct layout *const *each = layouts; *each; each++)
        if ((!layout || *each == layout) && spelt_alike(*each, left, right))
            return true;
    return false;
}

/* A name that the engine never reads need not match anyone's, so no CPU's name is refused. */
static char *tolerate(const char *reported) {
    char *device = g_strndup(reported, CARD_MAX_NAME);
    text_scrub(device, false);
    return g_strdelimit(device, ",", ' ');
}

char *layout_file_name(const struct layout *layout, const char *kernel, const json_t *problem,
                       const char *reported_device, struct error *error) {
    g_autofree char *tolerated = layout_is_served(layout) ? NULL : tolerate(reported_device);
    g_autofree char *device =
        layout_device_name(layout, tolerated ? tolerated : reported_device, error);
    char *name = device ? layout->file_name(kernel, problem, device, error) : NULL;
    if (!name || strlen(name) <= LAYOUT_MAX_FILE_NAME)
        return name;
    error_set(error, ERROR_INPUT, "the file name %.80s... is longer than %d bytes", name,
              LAYOUT_MAX_FILE_NAME);
    free(name);
    return NULL;
}

static const char *parse_name(const char *text, struct file_name *name) {
    size_t length = strlen(text);
    if (length > LAYOUT_MAX_FILE_NAME || !text_is_utf8(text, length) || strchr(text, '/'))
        return "at most 255 bytes of UTF-8, without '/'";
    if (!text_ends_with(text, ".json"))
        return "\".json\" at its end";
    memcpy(name->text, text, length + 1);
    name->layout = layout_of_name(text);
    return name->layout ? name->layout->parse_name(name) : LAYOUT_NAMES;
}

bool layout_parse_name(const char *text, struct file_name *name, struct error *error) {
    *name = (struct file_name){0};
    const char *expected = parse_name(text, name);
    if (!expected)
        return true;
    const char *owner = name->layout ? NULL : foreign_name_owner(text);
    name->layout = NULL;
    if (owner)
        return error_set(error, ERROR_INPUT, "%s", owner);
    return error_set(error, ERROR_INPUT, "not the name of a config file: expected %s", expected);
}

static char *without_device(const struct file_name *name) {
    const char *field = strstr(name->text, "device_name=");
    const char *device = field ? field + strlen("device_name=") : name->text;
    return xasprintf("%.*s%s", (int)(device - name->text), name->text,
                     device + strlen(name->device));
}

bool layout_same_but_device(const struct file_name *left, const struct file_name *right) {
    g_autofree char *first = without_device(left), *second = without_device(right);
    return text_equal(first, second);
}

json_t *layout_name_problem(const struct file_name *name, struct error *error) {
    return name->layout->name_problem(name, error);
}

json_t *layout_recorded_problem(const struct layout *layout, const json_t *problem) {
    return layout->fields ? json_pick(problem, layout->fields) : json_deep_copy(problem);
}
