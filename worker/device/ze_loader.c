#include "worker/device/ze_loader.h"

#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DRIVERS = 16,
    MAX_DEVICES = 128,
    MAX_MEMORIES = 8,
};

/* What follows came after Level Zero 1.4, so the oldest supported headers lack it. */
enum {
    INIT_DRIVER_TYPE_DESC = 0x00020021,
    INIT_DRIVER_TYPE_GPU = 1,
};

struct init_driver_type {
    uint32_t stype;
    const void *next;
    uint32_t flags;
};

static struct {
    ze_result_t (*init_drivers)(uint32_t *count, ze_driver_handle_t *drivers,
                                struct init_driver_type *type);
    ze_result_t (*sysman_init)(uint32_t flags);
    ze_result_t (*sysman_drivers)(uint32_t *count, zes_driver_handle_t *drivers);
    ze_result_t (*sysman_by_uuid)(zes_driver_handle_t driver, ze_device_uuid_t uuid,
                                  zes_device_handle_t *device, ze_bool_t *on_tile, uint32_t *tile);
} newer;

struct ze_functions ze;

static struct {
    bool ready;
    struct error why;
    char path[PATH_MAX];
    struct ze_card *cards;
    size_t card_count;
} loader;

const char *ze_result_text(ze_result_t result, char buffer[64]) {
    static const struct {
        ze_result_t result;
        const char *text;
    } texts[] = {
        {ZE_RESULT_NOT_READY, "not ready"},
        {ZE_RESULT_ERROR_DEVICE_LOST, "device lost"},
        {ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET, "the device needs a reset"},
        {ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "out of host memory"},
        {ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "out of device memory"},
        {ZE_RESULT_ERROR_MODULE_BUILD_FAILURE, "the module did not build"},
        {ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS, "permission denied"},
        {ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE, "a library of the driver is missing"},
        {ZE_RESULT_ERROR_UNINITIALIZED, "no driver has a device"},
        {ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, "unsupported feature"},
        {ZE_RESULT_ERROR_UNSUPPORTED_SIZE, "unsupported size"},
        {ZE_RESULT_ERROR_INVALID_ARGUMENT, "invalid argument"},
        {ZE_RESULT_ERROR_INVALID_NATIVE_BINARY, "invalid native binary"},
        {ZE_RESULT_ERROR_INVALID_KERNEL_NAME, "no kernel of that name"},
        {ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION, "invalid work-group size"},
    };
    const char *text = "error";
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        if (texts[i].result == result)
            text = texts[i].text;
    snprintf(buffer, 64, "%s (0x%x)", text, (unsigned)result);
    return buffer;
}

/* The host's loader matches the host's driver, so a bundle's copy comes second. */
static void *open_library(void) {
    void *library = dlopen("libze_loader.so.1", RTLD_NOW);
    if (library)
        return library;
    error_set(&loader.why, ERROR_FAILED, "the Level Zero loader is not usable: %s", dlerror());
    char *fallback = paths_helper("fallback/libze_loader.so.1");
    library = dlopen(fallback, RTLD_NOW);
    free(fallback);
    return library;
}

static bool bind_functions(void *library) {
    const char *missing = NULL;
#define ZE_BIND(name)                                                                              \
    if (!(ze.name = dlsym(library, #name)))                                                        \
        missing = #name;
    ZE_FUNCTIONS(ZE_BIND)
#undef ZE_BIND
    newer.init_drivers = dlsym(library, "zeInitDrivers");
    newer.sysman_init = dlsym(library, "zesInit");
    newer.sysman_drivers = dlsym(library, "zesDriverGet");
    newer.sysman_by_uuid = dlsym(library, "zesDriverGetDeviceByUuidExp");
    Dl_info info;
    if (!dladdr(ze.zeInit, &info) || !realpath(info.dli_fname, loader.path))
        snprintf(loader.path, sizeof loader.path, "libze_loader.so.1");
    return !missing ||
           error_set(&loader.why, ERROR_FAILED, "%s is too old: it lacks %s", loader.path, missing);
}

static ze_result_t find_drivers(ze_driver_handle_t *drivers, uint32_t *count) {
    /* A new loader in front of an old driver offers zeInitDrivers and then fails in it. */
    struct init_driver_type type = {.stype = INIT_DRIVER_TYPE_DESC, .flags = INIT_DRIVER_TYPE_GPU};
    *count = 0;
    bool modern = newer.init_drivers && !newer.init_drivers(count, NULL, &type) && *count;
    if (!modern) {
        *count = 0;
        ze_result_t result = ze.zeInit(ZE_INIT_FLAG_GPU_ONLY);
        if (result || (result = ze.zeDriverGet(count, NULL)))
            return result;
    }
    *count = *count < MAX_DRIVERS ? *count : MAX_DRIVERS;
    return modern ? newer.init_drivers(count, drivers, &type) : ze.zeDriverGet(count, drivers);
}

static uint64_t memory_of(ze_device_handle_t device) {
    ze_device_memory_properties_t memories[MAX_MEMORIES] = {0};
    for (size_t i = 0; i < MAX_MEMORIES; i++)
        memories[i].stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES;
    uint32_t count = MAX_MEMORIES;
    uint64_t bytes = 0;
    if (ze.zeDeviceGetMemoryProperties(device, &count, memories) == ZE_RESULT_SUCCESS)
        for (uint32_t i = 0; i < count; i++)
            bytes += memories[i].totalSize;
    return bytes;
}

static void add_cards(ze_driver_handle_t driver) {
    ze_driver_properties_t about = {.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze_device_handle_t devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (ze.zeDriverGetProperties(driver, &about) || ze.zeDeviceGet(driver, &count, devices))
        return;
    for (uint32_t i = 0; i < count; i++) {
        struct ze_card card = {.driver = driver, .handle = devices[i]};
        /* The older form gives the timer's period, rounded to whole nanoseconds. */
        card.properties.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        if (ze.zeDeviceGetProperties(card.handle, &card.properties) ||
            card.properties.type != ZE_DEVICE_TYPE_GPU)
            continue;
        char *end = card.uuid;
        for (int byte = 0; byte < ZE_MAX_DEVICE_UUID_SIZE; byte++) {
            bool dash = byte == 4 || byte == 6 || byte == 8 || byte == 10;
            end += sprintf(end, "%s%02x", dash ? "-" : "", card.properties.uuid.id[byte]);
        }
        snprintf(card.driver_version, sizeof card.driver_version, "%u.%u.%u",
                 about.driverVersion >> 24, (about.driverVersion >> 16) & 0xff,
                 about.driverVersion & 0xffff);
        card.pci.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES;
        card.has_pci = !ze.zeDevicePciGetPropertiesExt(card.handle, &card.pci);
        card.memory_bytes = memory_of(card.handle);
        card.simulated = card.properties.vendorId == 0;
        *ARRAY_APPEND(loader.cards, loader.card_count) = card;
    }
}

static void start_loader(void) {
    /* Many set-up guides export this older way into Sysman, which shuts out zesInit's. */
    unsetenv("ZES_ENABLE_SYSMAN");
    void *library = open_library();
    if (!library || !bind_functions(library))
        return;
    ze_driver_handle_t drivers[MAX_DRIVERS];
    uint32_t count;
    ze_result_t result = find_drivers(drivers, &count);
    if (result) {
        error_set(&loader.why, ERROR_FAILED, "Level Zero: %s",
                  ze_result_text(result, (char[64]){0}));
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        add_cards(drivers[i]);
    loader.ready = true;
}

static void start_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_loader);
}

bool ze_cards(const struct ze_card **cards, size_t *count, struct error *why) {
    start_once();
    *cards = loader.cards;
    *count = loader.card_count;
    if (!loader.ready)
        *why = loader.why;
    return loader.ready;
}

const struct ze_card *ze_card_find(const char *uuid, struct error *why) {
    const struct ze_card *cards;
    size_t count;
    if (!ze_cards(&cards, &count, why))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (text_equal(cards[i].uuid, uuid))
            return &cards[i];
    error_set(why, ERROR_FAILED, "card %s is not visible: Level Zero shows %s", uuid,
              count ? cards[0].uuid : "none");
    return NULL;
}

const char *ze_loader_path(void) {
    start_once();
    return loader.path[0] ? loader.path : NULL;
}

bool ze_loader_has_sysman(void) {
    start_once();
    return newer.sysman_init && newer.sysman_drivers && newer.sysman_by_uuid;
}

/* Sysman has handles of its own, and ignores ZE_AFFINITY_MASK. Casting a core handle under
 * ZES_ENABLE_SYSMAN, the only way with older loaders, does not work on the xe kernel driver. */
zes_device_handle_t ze_card_sysman(const struct ze_card *card) {
    uint32_t count = 0;
    if (!ze_loader_has_sysman() || newer.sysman_init(0) || newer.sysman_drivers(&count, NULL))
        return NULL;
    zes_driver_handle_t drivers[MAX_DRIVERS];
    count = count < MAX_DRIVERS ? count : MAX_DRIVERS;
    if (newer.sysman_drivers(&count, drivers))
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        zes_device_handle_t device;
        ze_bool_t on_tile;
        uint32_t tile;
        if (!newer.sysman_by_uuid(drivers[i], card->properties.uuid, &device, &on_tile, &tile))
            return device;
    }
    return NULL;
}
