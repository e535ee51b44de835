#include "engine/vllm/device.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

/* A driver that predates a card reports its PCI id instead of its name. */
static const struct known_card {
    const char *model;
    const char *alias;
} known_cards[] = {
    {"Intel(R) Arc(TM) Pro B70 Graphics", "Intel(R) Graphics [0xe223]"},
};

static size_t separator_length(const char *text) {
    static const char no_break_space[] = "\xc2\xa0";
    if (strchr(" \t\n\v\f\r/", *text))
        return 1;
    return text_starts_with(text, no_break_space) ? strlen(no_break_space) : 0;
}

static char *spell(const char *reported, bool moe) {
    struct text spelt = {0};
    bool in_run = false;
    while (*reported) {
        size_t separator = separator_length(reported);
        if (!separator || !in_run)
            text_add(&spelt, separator ? "_" : reported, 1);
        in_run = separator > 0;
        reported += separator ? separator : 1;
    }
    char *name = text_take(&spelt);
    char *pieces = xasprintf("_%s_", name);
    if (moe && strstr(pieces, "_H200_")) {
        free(name);
        name = xstrdup("NVIDIA_H200");
    }
    free(pieces);
    return name;
}

static const char *spelling_fault(const char *name) {
    if (!name[strspn(name, "_")])
        return "is empty";
    if (strlen(name) > VLLM_MAX_DEVICE_NAME)
        return "is longer than 128 bytes";
    if (!text_is_utf8(name, strlen(name)))
        return "is not UTF-8";
    if (strchr(name, ','))
        return "has a comma, which separates the fields of a file name";
    for (; *name; name++)
        if ((unsigned char)*name < ' ' || *name == 0x7f)
            return "has a control character";
    return NULL;
}

char *vllm_device_name(const char *reported, bool moe, struct error *error) {
    char *name = spell(reported, moe);
    const char *fault = spelling_fault(name);
    if (!fault)
        return name;
    text_scrub(name, false);
    error_set(error, ERROR_INPUT, "the device name \"%.60s\" %s", name, fault);
    free(name);
    return NULL;
}

static bool spelt_alike(const char *left, const char *right, bool moe) {
    char *first = spell(left, moe);
    char *second = spell(right, moe);
    bool alike = text_equal(first, second);
    free(first);
    free(second);
    return alike;
}

static const struct known_card *find_card(const char *name) {
    for (size_t i = 0; i < ARRAY_LENGTH(known_cards); i++)
        if (spelt_alike(name, known_cards[i].model, false) ||
            spelt_alike(name, known_cards[i].alias, false))
            return &known_cards[i];
    return NULL;
}

const char *vllm_device_model(const char *name) {
    const struct known_card *card = find_card(name);
    return card ? card->model : name;
}

json_t *vllm_device_aliases(const char *name) {
    const struct known_card *card = find_card(name);
    return card ? json_pack("[ss]", card->model, card->alias) : json_pack("[o]", json_text(name));
}

bool vllm_device_same(const char *left, const char *right, bool moe) {
    return spelt_alike(vllm_device_model(left), vllm_device_model(right), moe);
}

const char *vllm_device_backend(const char *name) {
    if (text_starts_with(name, "Intel"))
        return "xpu";
    if (text_starts_with(name, "NVIDIA") || text_starts_with(name, "Tesla"))
        return "cuda";
    if (text_starts_with(name, "AMD") || text_starts_with(name, "Radeon"))
        return "rocm";
    return NULL;
}
