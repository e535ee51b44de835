/* Intel cards, through Level Zero, and the masks that show a child one of them. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/device/vendor.h"
#include "worker/device/ze_loader.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *next_entry(const char *entry) {
    const char *comma = strchr(entry, ',');
    return comma ? comma + 1 : NULL;
}

/* The driver numbers the cards that a mask leaves in their own order, whatever the mask's, and a
 * child's mask replaces ours. So our n-th card is the n-th smallest index in our mask. */
static long unmasked_index(const char *mask, uint32_t ordinal) {
    long index = -1;
    for (uint32_t step = 0; step <= ordinal; step++) {
        long next = LONG_MAX;
        for (const char *entry = mask; entry; entry = next_entry(entry)) {
            long value = strtol(entry, NULL, 10);
            if (*entry && *entry != ',' && value > index && value < next)
                next = value;
        }
        index = next;
    }
    return index;
}

static void set_pin(struct device *device, uint32_t ordinal) {
    const char *mask = getenv("ZE_AFFINITY_MASK");
    if (!mask || !*mask || text_equal(mask, "default")) {
        snprintf(device->pin, sizeof device->pin, "ZE_AFFINITY_MASK=%u", ordinal);
        return;
    }
    /* Entries such as "1.0" name tiles, and are passed on as they are. */
    long index = unmasked_index(mask, ordinal);
    struct text entries = {0};
    for (const char *entry = mask; entry; entry = next_entry(entry)) {
        int length = (int)strcspn(entry, ",");
        if (length && strtol(entry, NULL, 10) == index)
            text_printf(&entries, "%s%.*s", entries.length ? "," : "", length, entry);
    }
    snprintf(device->pin, sizeof device->pin, "ZE_AFFINITY_MASK=%s",
             entries.length ? entries.data : "");
    text_free(&entries);
}

/* SYCL, and so torch, narrows the cards further by terms such as "level_zero:0,2;!opencl:*". */
static bool selector_allows(size_t index) {
    char *terms = xstrdup(getenv("ONEAPI_DEVICE_SELECTOR")), *rest = NULL;
    bool any_accepting = false, accepted = false, discarded = false;
    for (char *term = terms ? strtok_r(terms, ";", &rest) : NULL; term;
         term = strtok_r(NULL, ";", &rest)) {
        bool discards = *term == '!';
        term += discards;
        any_accepting |= !discards;
        if (!text_starts_with(term, "level_zero:") && !text_starts_with(term, "*:"))
            continue;
        for (const char *entry = strchr(term, ':') + 1; entry; entry = next_entry(entry)) {
            char *end;
            bool numbered = strtoul(entry, &end, 10) == index && end != entry;
            if (numbered || *entry == '*' || text_starts_with(entry, "gpu"))
                *(discards ? &discarded : &accepted) = true;
        }
    }
    free(terms);
    return (accepted || !any_accepting) && !discarded;
}

static bool is_integrated(const struct ze_card *card) {
    return card->properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
}

/* A mask counts discrete cards first, each kind by PCI address. */
static uint64_t mask_order(const struct ze_card *card) {
    const char *setting = getenv("ZE_ENABLE_PCI_ID_DEVICE_ORDER");
    bool by_address_alone = setting && strtol(setting, NULL, 0);
    const ze_pci_address_ext_t *at = &card->pci.address;
    return (uint64_t)(is_integrated(card) && !by_address_alone) << 63 | (uint64_t)at->domain << 24 |
           at->bus << 16 | at->device << 8 | at->function;
}

/* Intel's driver has a handle for each product family, but one mask for all of them. Another
 * version is another library, such as the one for older GPUs, which counts on its own. */
static uint32_t ordinal_of(const struct ze_card *card, const struct ze_card *cards, size_t count) {
    uint32_t ordinal = 0;
    for (const struct ze_card *other = cards; other < cards + count; other++) {
        bool earlier = mask_order(other) == mask_order(card) ? other < card
                                                             : mask_order(other) < mask_order(card);
        ordinal += earlier && text_equal(other->driver_version, card->driver_version);
    }
    return ordinal;
}

static struct device describe_card(const struct ze_card *card, uint32_t ordinal) {
    struct device device = {
        .backend = "xpu",
        .unset = {"ONEAPI_DEVICE_SELECTOR"},
        .memory_bytes = card->memory_bytes,
        .integrated = is_integrated(card),
        .simulated = card->simulated,
    };
    snprintf(device.uuid, sizeof device.uuid, "%s", card->uuid);
    snprintf(device.name, sizeof device.name, "%s", card->properties.name);
    snprintf(device.driver, sizeof device.driver, "%s", card->driver_version);
    snprintf(device.pci_id, sizeof device.pci_id, "%04x:%04x", card->properties.vendorId,
             card->properties.deviceId);
    const ze_pci_address_ext_t *at = &card->pci.address;
    if (card->has_pci)
        snprintf(device.pci_address, sizeof device.pci_address, "%04x:%02x:%02x.%x", at->domain,
                 at->bus, at->device, at->function);
    set_pin(&device, ordinal);
    return device;
}

bool xpu_discover(struct device_list *list, struct error *why) {
    const struct ze_card *cards;
    size_t count;
    if (!ze_cards(&cards, &count, why))
        return false;
    for (size_t i = 0; i < count; i++)
        if (selector_allows(i))
            *ARRAY_APPEND(list->items, list->count) =
                describe_card(&cards[i], ordinal_of(&cards[i], cards, count));
    return true;
}
