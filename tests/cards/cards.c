/* The test driver's cards: their properties, the affinity mask and the faults. */
#include "tests/cards/driver.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct card cards[MAX_CARDS];

__attribute__((constructor)) static void number_cards(void) {
    for (int i = 0; i < MAX_CARDS; i++)
        cards[i].index = i;
}

int card_count(void) {
    const char *setting = getenv("TEST_DRIVER_CARDS");
    long count = setting ? strtol(setting, NULL, 10) : 1;
    return count < MAX_CARDS ? (int)count : MAX_CARDS;
}

ze_device_uuid_t card_uuid(const struct card *card) {
    return (ze_device_uuid_t){{0x7e, 0x57, [ZE_MAX_DEVICE_UUID_SIZE - 1] = (uint8_t)card->index}};
}

static bool variable_lists(const char *variable, const char *entry) {
    const char *value = getenv(variable);
    char list[1024], wanted[64];
    snprintf(list, sizeof list, ",%s,", value ? value : "");
    snprintf(wanted, sizeof wanted, ",%s,", entry);
    return strstr(list, wanted) != NULL;
}

bool card_has(const struct card *card, const char *fault) {
    char entry[48];
    snprintf(entry, sizeof entry, "%d:%s", card->index, fault);
    return variable_lists("TEST_DRIVER_FAULTS", entry);
}

static int open_mark(const struct card *card, const char *event, int flags) {
    const char *folder = getenv("TEST_DRIVER_STATE");
    if (!folder)
        return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.%s", folder, card->index, event);
    return open(path, flags | O_CLOEXEC, 0644);
}

bool card_mark(const struct card *card, const char *event) {
    int file = open_mark(card, event, O_WRONLY | O_CREAT | O_EXCL);
    return file >= 0 && close(file) == 0;
}

bool card_marked(const struct card *card, const char *event) {
    int file = open_mark(card, event, O_RDONLY);
    return file >= 0 && close(file) == 0;
}

ze_result_t list_handles(uint32_t *count, void *out, void *const *handles, uint32_t available) {
    if (*count == 0 || *count > available)
        *count = available;
    if (out)
        memcpy(out, handles, *count * sizeof *handles);
    return ZE_RESULT_SUCCESS;
}

/* As in Intel's driver, a mask counts the discrete cards first, and its order and its entries
 * beyond the last card mean nothing. */
static uint32_t visible_cards(void *visible[MAX_CARDS]) {
    const char *mask = getenv("ZE_AFFINITY_MASK");
    uint32_t count = 0;
    for (int integrated = 0, position = 0; integrated <= 1; integrated++) {
        for (int i = 0; i < card_count(); i++) {
            if (card_has(&cards[i], "integrated") != integrated)
                continue;
            char entry[16];
            snprintf(entry, sizeof entry, "%d", position++);
            if (!mask || !*mask || variable_lists("ZE_AFFINITY_MASK", entry))
                visible[count++] = &cards[i];
        }
    }
    return count;
}

/* Also as in Intel's driver, each product family has a driver handle of its own. */
static char families[3][256];

static uint32_t cards_of(const void *family, void *members[MAX_CARDS]) {
    void *visible[MAX_CARDS];
    uint32_t count = 0, available = visible_cards(visible);
    for (uint32_t i = 0; i < available; i++)
        if (family ==
            families[card_has(visible[i], "integrated") ? 2 : card_has(visible[i], "older")])
            members[count++] = visible[i];
    return count;
}

static ze_result_t init(ze_init_flags_t flags) {
    (void)flags;
    return visible_cards((void *[MAX_CARDS]){0}) ? ZE_RESULT_SUCCESS
                                                 : ZE_RESULT_ERROR_UNINITIALIZED;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers) {
    void *present[sizeof families / sizeof *families];
    uint32_t available = 0;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (cards_of(families[i], (void *[MAX_CARDS]){0}))
            present[available++] = families[i];
    return list_handles(count, drivers, present, available);
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, void *type) {
    (void)type;
    return init(0) ? ZE_RESULT_ERROR_UNINITIALIZED : get_drivers(count, drivers);
}

static ze_result_t get_api_version(ze_driver_handle_t driver, ze_api_version_t *version) {
    (void)driver;
    *version = ZE_API_VERSION_1_4;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *out) {
    (void)driver;
    out->driverVersion = 0x00010002;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_extensions(ze_driver_handle_t driver, uint32_t *count,
                                  ze_driver_extension_properties_t *out) {
    (void)driver, (void)out;
    *count = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *count,
                               ze_device_handle_t *out) {
    void *visible[MAX_CARDS];
    uint32_t available = cards_of(driver, visible);
    return list_handles(count, out, visible, available);
}

static ze_result_t get_properties(ze_device_handle_t device, ze_device_properties_t *out) {
    const struct card *card = (struct card *)device;
    bool in_ticks = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    *out = (ze_device_properties_t){
        .stype = out->stype,
        .pNext = out->pNext,
        .type = ZE_DEVICE_TYPE_GPU,
        .deviceId = 1,
        .flags = card_has(card, "integrated") ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0,
        .maxMemAllocSize = 1U << 30,
        .timerResolution = in_ticks ? TICKS_PER_SECOND : 1000000000 / TICKS_PER_SECOND,
        .timestampValidBits = 64,
        .kernelTimestampValidBits = card_has(card, "wrap") ? 32 : 64,
        .uuid = card_uuid(card),
        .name = "Level Zero test card",
    };
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_compute(ze_device_handle_t device, ze_device_compute_properties_t *out) {
    (void)device;
    out->maxTotalGroupSize = MAX_GROUP_SIZE;
    out->maxGroupSizeX = out->maxGroupSizeY = out->maxGroupSizeZ = MAX_GROUP_SIZE;
    out->maxGroupCountX = out->maxGroupCountY = out->maxGroupCountZ = UINT32_MAX;
    out->maxSharedLocalMemory = MAX_LOCAL_BYTES;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_memory(ze_device_handle_t device, uint32_t *count,
                              ze_device_memory_properties_t *out) {
    (void)device;
    *count = 1;
    if (out)
        out->totalSize = UINT64_C(2) << 30;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_caches(ze_device_handle_t device, uint32_t *count,
                              ze_device_cache_properties_t *out) {
    (void)device;
    *count = 1;
    if (out)
        out->cacheSize = 256 << 10;
    return ZE_RESULT_SUCCESS;
}

/* The copy engine comes first, to catch code that takes group 0 for granted. */
static ze_result_t get_queue_groups(ze_device_handle_t device, uint32_t *count,
                                    ze_command_queue_group_properties_t *out) {
    (void)device;
    if (*count == 0 || *count > COMPUTE_QUEUE_GROUP + 1)
        *count = COMPUTE_QUEUE_GROUP + 1;
    for (uint32_t i = 0; out && i < *count; i++) {
        out[i].numQueues = 1;
        out[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        if (i == COMPUTE_QUEUE_GROUP)
            out[i].flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_pci(ze_device_handle_t device, ze_pci_ext_properties_t *out) {
    out->address = (ze_pci_address_ext_t){.domain = 0x7e57, .bus = ((struct card *)device)->index};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_status(ze_device_handle_t device) {
    return ((struct card *)device)->lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *table) {
    table->pfnInit = init;
    /* The slot after pfnInit, which older headers lack. */
    if (version >= ZE_MAKE_VERSION(1, 10) && !getenv("TEST_DRIVER_OLD"))
        ((void **)table)[1] = init_drivers;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetDriverProcAddrTable(ze_api_version_t version, ze_driver_dditable_t *table) {
    (void)version;
    table->pfnGet = get_drivers;
    table->pfnGetApiVersion = get_api_version;
    table->pfnGetProperties = get_driver_properties;
    table->pfnGetExtensionProperties = get_extensions;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
    (void)version;
    table->pfnGet = get_devices;
    table->pfnGetProperties = get_properties;
    table->pfnGetComputeProperties = get_compute;
    table->pfnGetMemoryProperties = get_memory;
    table->pfnGetCacheProperties = get_caches;
    table->pfnGetCommandQueueGroupProperties = get_queue_groups;
    table->pfnPciGetPropertiesExt = get_pci;
    table->pfnGetStatus = get_status;
    return ZE_RESULT_SUCCESS;
}
