/* Gathers every vendor's cards, and applies --devices. */
#include "common/base/card.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "worker/device/vendor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MAX_SIMULATED_CARDS = 256
};

static struct device cpu_device(void) {
    struct device cpu = {.backend = "cpu", .uuid = "cpu", .name = "CPU"};
    char *info = sysfs_read("/proc/cpuinfo");
    const char *name = sysfs_field(info, "model name");
    if (name) {
        int length = (int)strcspn(name, "\n");
        while (length && name[length - 1] == ' ')
            length--;
        snprintf(cpu.name, sizeof cpu.name, "%.*s", length, name);
    }
    free(info);
    cpu.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return cpu;
}

static bool add_simulated_cards(struct device_list *list, const char *setting,
                                struct error *error) {
    int64_t count;
    if (!text_to_int(setting, &count) || count < 1 || count > MAX_SIMULATED_CARDS)
        return error_set(error, ERROR_INPUT,
                         "TUNEFLEET_SIMULATED_CARDS must be a number from 1 to %d, not '%s'",
                         MAX_SIMULATED_CARDS, setting);
    struct device card = cpu_device();
    card.simulated = true;
    snprintf(card.name, sizeof card.name, "Simulated card");
    const char *driver = getenv("TUNEFLEET_SIMULATED_DRIVER");
    if (driver)
        snprintf(card.driver, sizeof card.driver, "%s", driver);
    for (int i = 0; i < count; i++) {
        snprintf(card.uuid, sizeof card.uuid, "simulated-%d", i);
        *ARRAY_APPEND(list->items, list->count) = card;
    }
    return true;
}

/* Discrete cards first, so that an index means the same with or without an integrated GPU. */
static void add_gpus(struct device_list *list) {
    struct device_list found[3] = {0};
    struct error why;
    if (!xpu_discover(&found[0], &why))
        log_debug("no Intel GPU: %s", why.message);
    if (!cuda_discover(&found[1], &why))
        log_debug("no NVIDIA GPU: %s", why.message);
    if (!rocm_discover("", &found[2], &why))
        log_debug("no AMD GPU: %s", why.message);
    for (int integrated = 0; integrated <= 1; integrated++)
        for (size_t vendor = 0; vendor < ARRAY_LENGTH(found); vendor++)
            for (size_t i = 0; i < found[vendor].count; i++)
                if (found[vendor].items[i].integrated == integrated)
                    *ARRAY_APPEND(list->items, list->count) = found[vendor].items[i];
    for (size_t vendor = 0; vendor < ARRAY_LENGTH(found); vendor++)
        free(found[vendor].items);
}

static bool is_host_cpu(const struct device *device) {
    return text_equal(device->uuid, "cpu");
}

static bool word_selects(const char *word, const struct device *device, size_t index) {
    int64_t number;
    if (text_to_int(word, &number))
        return number == (int64_t)index && !is_host_cpu(device);
    if (!strcasecmp(word, "integrated"))
        return device->integrated;
    if (!strcasecmp(word, device->backend))
        return !device->integrated;
    return !strcasecmp(word, device->uuid);
}

static bool refuse_word(const struct device_list *list, const char *word, struct error *error) {
    struct text cards = {0};
    for (size_t i = 0; i < list->count; i++) {
        const struct device *device = &list->items[i];
        if (i)
            text_printf(&cards, ", ");
        if (is_host_cpu(device))
            text_printf(&cards, "%s", i ? "cpu" : "no GPU, only cpu");
        else
            text_printf(&cards, "%zu (%s %s)", i, device->backend, device->uuid);
    }
    error_set(error, ERROR_INPUT, "--devices: '%s' names no card; this process can see %s", word,
              cards.data);
    text_free(&cards);
    return false;
}

static bool choose_listed(const struct device_list *list, const char *selection, bool *chosen,
                          struct error *error) {
    char *words = xstrdup(selection), *rest = NULL;
    char *word = strtok_r(words, ", ", &rest);
    bool ok = word || refuse_word(list, selection, error);
    for (; ok && word; word = strtok_r(NULL, ", ", &rest)) {
        bool matched = false;
        for (size_t i = 0; i < list->count; i++)
            if (word_selects(word, &list->items[i], i))
                matched = chosen[i] = true;
        ok = matched || refuse_word(list, word, error);
    }
    free(words);
    return ok;
}

static void choose_default(const struct device_list *list, bool *chosen) {
    bool any = false;
    for (size_t i = 0; i < list->count; i++) {
        chosen[i] = is_host_cpu(&list->items[i]) ? !any : !list->items[i].integrated;
        any |= chosen[i];
    }
}

/* Intel's driver names a card that it does not know by its PCI id. Looking that name up as well
 * keeps a card's model when a later driver renames it. */
static void set_model(struct device *device) {
    const char *model = card_model(device->name);
    char by_id[64];
    if (text_starts_with(device->pci_id, "8086:")) {
        snprintf(by_id, sizeof by_id, "Intel(R) Graphics [0x%s]", device->pci_id + strlen("8086:"));
        if (!text_equal(card_model(by_id), by_id))
            model = card_model(by_id);
    }
    memmove(device->model, model, strlen(model) + 1);
}

bool devices_discover(const char *selection, struct device **devices, size_t *count,
                      struct error *error) {
    struct device_list list = {0};
    const char *simulated = getenv("TUNEFLEET_SIMULATED_CARDS");
    *devices = NULL;
    *count = 0;
    if (simulated && *simulated) {
        if (!add_simulated_cards(&list, simulated, error))
            return false;
    } else {
        if (!text_equal(selection, "cpu"))
            add_gpus(&list);
        *ARRAY_APPEND(list.items, list.count) = cpu_device();
    }

    bool *chosen = xcalloc(list.count, sizeof *chosen), ok = true;
    if (selection)
        ok = choose_listed(&list, selection, chosen, error);
    else
        choose_default(&list, chosen);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (!chosen[i])
            continue;
        struct device *device = ARRAY_APPEND(*devices, *count);
        *device = list.items[i];
        text_scrub(device->name, false);
        set_model(device);
    }
    free(chosen);
    free(list.items);
    return ok;
}

static const struct device *masked_card(const struct device_list *list, const char *entry) {
    int64_t index;
    if (text_to_int(entry, &index))
        return index >= 0 && (size_t)index < list->count ? &list->items[index] : NULL;
    const struct device *match = NULL;
    for (size_t i = 0; i < list->count; i++) {
        if (strncasecmp(list->items[i].uuid, entry, strlen(entry)) != 0)
            continue;
        if (match)
            return NULL;
        match = &list->items[i];
    }
    return match;
}

void device_list_mask(struct device_list *list, const char *variable) {
    char *entries = xstrdup(getenv(variable)), *rest = NULL;
    if (!entries)
        return;
    struct device_list visible = {0};
    bool *taken = xcalloc(list->count + 1, sizeof *taken);
    for (char *entry = strtok_r(entries, ", ", &rest); entry; entry = strtok_r(NULL, ", ", &rest)) {
        const struct device *card = masked_card(list, entry);
        if (!card || taken[card - list->items])
            break;
        taken[card - list->items] = true;
        *ARRAY_APPEND(visible.items, visible.count) = *card;
    }
    free(taken);
    free(entries);
    free(list->items);
    *list = visible;
}
