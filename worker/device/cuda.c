/* NVIDIA cards, through NVML. The library is loaded at run time and its header is not needed. */
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/device/owner.h"
#include "worker/device/vendor.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_GPU_IS_LOST = 15,
    NVML_ERROR_RESET_REQUIRED = 16,
    NVML_CLOCK_SM = 1,
    NVML_TEMPERATURE_GPU = 0,
    MAX_PROCESSES = 256,
};

struct nvml_pci {
    char legacy_bus_id[16];
    unsigned domain, bus, device;
    unsigned id; /* the device in the high half, the vendor in the low */
    unsigned subsystem;
    char bus_id[32];
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

static struct {
    bool ready;
    struct error why;
    int (*init)(void);
    const char *(*error_text)(int result);
    int (*driver_version)(char *text, unsigned size);
    int (*count)(unsigned *count);
    int (*by_index)(unsigned index, void **card);
    int (*by_uuid)(const char *uuid, void **card);
    int (*uuid)(void *card, char *text, unsigned size);
    int (*name)(void *card, char *text, unsigned size);
    int (*pci)(void *card, struct nvml_pci *pci);
    int (*memory)(void *card, struct nvml_memory *memory);
    int (*clock)(void *card, int domain, unsigned *mhz);
    int (*temperature)(void *card, int sensor, unsigned *celsius);
    int (*power)(void *card, unsigned *milliwatts);
    int (*throttle)(void *card, unsigned long long *reasons);
    int (*processes)(void *card, unsigned *count, struct nvml_process *processes);
} nvml;

static const struct throttle_reason throttle_reasons[] = {
    {0x002, "application-clocks", false},
    {0x004, "power-cap", false},
    {0x008, "hardware-slowdown", true},
    {0x010, "sync-boost", false},
    {0x020, "thermal", true},
    {0x040, "hardware-thermal", true},
    {0x080, "power-brake", true},
    {0x100, "display-clocks", false},
};

static void load_nvml(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    /* Where Kubernetes mounts the driver, which an image may not have on its library path. */
    if (!library)
        library = dlopen("/usr/local/nvidia/lib64/libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        error_set(&nvml.why, ERROR_FAILED, "NVML (libnvidia-ml.so.1) is not installed");
        return;
    }
    nvml.init = dlsym(library, "nvmlInit_v2");
    nvml.error_text = dlsym(library, "nvmlErrorString");
    nvml.driver_version = dlsym(library, "nvmlSystemGetDriverVersion");
    nvml.count = dlsym(library, "nvmlDeviceGetCount_v2");
    nvml.by_index = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    nvml.by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.uuid = dlsym(library, "nvmlDeviceGetUUID");
    nvml.name = dlsym(library, "nvmlDeviceGetName");
    nvml.pci = dlsym(library, "nvmlDeviceGetPciInfo_v3");
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.clock = dlsym(library, "nvmlDeviceGetClockInfo");
    nvml.temperature = dlsym(library, "nvmlDeviceGetTemperature");
    nvml.power = dlsym(library, "nvmlDeviceGetPowerUsage");
    nvml.throttle = dlsym(library, "nvmlDeviceGetCurrentClocksEventReasons");
    if (!nvml.throttle)
        nvml.throttle = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
    nvml.processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
    if (!nvml.init || !nvml.error_text || !nvml.driver_version || !nvml.count || !nvml.by_index ||
        !nvml.by_uuid || !nvml.uuid || !nvml.name || !nvml.pci || !nvml.memory) {
        error_set(&nvml.why, ERROR_FAILED, "the installed NVML is too old");
        return;
    }
    int result = nvml.init();
    nvml.ready = result == NVML_SUCCESS ||
                 error_set(&nvml.why, ERROR_FAILED, "NVML: %s", nvml.error_text(result));
}

static bool nvml_ready(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nvml);
    return nvml.ready;
}

static int describe_card(unsigned index, struct device *device) {
    void *card;
    int result = nvml.by_index(index, &card);
    if (result == NVML_SUCCESS)
        result = nvml.uuid(card, device->uuid, sizeof device->uuid);
    if (result == NVML_SUCCESS)
        result = nvml.name(card, device->name, sizeof device->name);
    if (result != NVML_SUCCESS)
        return result;
    snprintf(device->pin, sizeof device->pin, "CUDA_VISIBLE_DEVICES=%s", device->uuid);
    nvml.driver_version(device->driver, sizeof device->driver);
    struct nvml_pci pci = {0};
    if (nvml.pci(card, &pci) == NVML_SUCCESS) {
        snprintf(device->pci_id, sizeof device->pci_id, "%04x:%04x", pci.id & 0xffff, pci.id >> 16);
        snprintf(device->pci_address, sizeof device->pci_address, "%04x:%02x:%02x.0", pci.domain,
                 pci.bus, pci.device);
    }
    struct nvml_memory memory = {0};
    if (nvml.memory(card, &memory) == NVML_SUCCESS)
        device->memory_bytes = memory.total;
    return NVML_SUCCESS;
}

/* NVML numbers cards by PCI address, and CUDA by speed unless told otherwise. */
static void warn_of_ambiguous_mask(const struct device_list *list, const char *mask) {
    if (!mask || *mask < '0' || *mask > '9' ||
        text_equal(getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID"))
        return;
    for (size_t i = 1; i < list->count; i++) {
        if (!text_equal(list->items[i].name, list->items[0].name)) {
            log_warning("this host mixes GPU models: CUDA_VISIBLE_DEVICES is read in nvidia-smi's "
                        "order, as with CUDA_DEVICE_ORDER=PCI_BUS_ID");
            return;
        }
    }
}

bool cuda_discover(struct device_list *list, struct error *why) {
    if (!nvml_ready()) {
        *why = nvml.why;
        return false;
    }
    unsigned count = 0;
    int result = nvml.count(&count);
    if (result != NVML_SUCCESS)
        return error_set(why, ERROR_FAILED, "NVML: %s", nvml.error_text(result));
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (mask && text_starts_with(mask, "MIG-"))
        return error_set(why, ERROR_FAILED,
                         "CUDA_VISIBLE_DEVICES names a MIG slice, and tuning needs a whole card");
    /* CUDA too leaves out, and does not count, a card that the cgroup denies. */
    for (unsigned i = 0; i < count; i++) {
        struct device device = {.backend = "cuda"};
        result = describe_card(i, &device);
        if (result == NVML_SUCCESS)
            *ARRAY_APPEND(list->items, list->count) = device;
        else
            log_debug("leaving out NVIDIA card %u: %s", i, nvml.error_text(result));
    }
    warn_of_ambiguous_mask(list, mask);
    device_list_mask(list, "CUDA_VISIBLE_DEVICES");
    return true;
}

struct cuda_monitor {
    struct health_monitor base;
    void *card;
};

static void read_health(struct health_monitor *monitor, struct health *health) {
    void *card = ((struct cuda_monitor *)monitor)->card;
    unsigned value;
    if (nvml.clock) {
        int result = nvml.clock(card, NVML_CLOCK_SM, &value);
        health->lost = result == NVML_ERROR_GPU_IS_LOST || result == NVML_ERROR_RESET_REQUIRED;
        if (result == NVML_SUCCESS)
            health->clock_mhz = value;
    }
    if (nvml.temperature && nvml.temperature(card, NVML_TEMPERATURE_GPU, &value) == NVML_SUCCESS)
        health->temperature_c = value;
    if (nvml.power && nvml.power(card, &value) == NVML_SUCCESS)
        health->power_w = value / 1e3;
    unsigned long long active;
    if (nvml.throttle && nvml.throttle(card, &active) == NVML_SUCCESS)
        health_set_throttle(health, active, throttle_reasons, ARRAY_LENGTH(throttle_reasons));
}

/* A process that cannot be identified may be our own runner, so it makes the count unknown. */
static int count_other_processes(struct health_monitor *monitor) {
    struct nvml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (!nvml.processes ||
        nvml.processes(((struct cuda_monitor *)monitor)->card, &count, processes) != NVML_SUCCESS)
        return -1;
    int strangers = 0;
    bool unidentified = false;
    for (unsigned i = 0; i < count; i++) {
        pid_t pid = (pid_t)processes[i].pid;
        enum process_owner owner = owner_of(pid);
        if (owner == OWNER_STRANGER && owner_is_plausible(pid, "libcuda"))
            strangers++;
        else if (owner != OWNER_US)
            unidentified = true;
    }
    return !strangers && unidentified ? -1 : strangers;
}

struct health_monitor *cuda_health_open(const struct device *device) {
    void *card;
    if (!nvml_ready() || nvml.by_uuid(device->uuid, &card) != NVML_SUCCESS)
        return NULL;
    struct cuda_monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->base.read = read_health;
    monitor->base.count_other_processes = count_other_processes;
    monitor->card = card;
    return &monitor->base;
}
