/* The Level Zero loader, opened at run time so that a host without it runs everything else.
 * Discovery, the health monitor and the native runner share it. It is never unloaded. */
#pragma once

#include "common/base/error.h"

#include <level_zero/zes_api.h>

/* All of these are in Level Zero 1.4. */
// clang-format off
#define ZE_FUNCTIONS(X) \
    X(zeInit) \
    X(zeDriverGet) \
    X(zeDriverGetProperties) \
    X(zeDeviceGet) \
    X(zeDeviceGetProperties) \
    X(zeDeviceGetComputeProperties) \
    X(zeDeviceGetMemoryProperties) \
    X(zeDeviceGetCacheProperties) \
    X(zeDevicePciGetPropertiesExt) \
    X(zeDeviceGetCommandQueueGroupProperties) \
    X(zeDeviceGetStatus) \
    X(zeContextCreate) \
    X(zeContextDestroy) \
    X(zeMemAllocDevice) \
    X(zeMemFree) \
    X(zeModuleCreate) \
    X(zeModuleDestroy) \
    X(zeModuleBuildLogGetString) \
    X(zeModuleBuildLogDestroy) \
    X(zeKernelCreate) \
    X(zeKernelDestroy) \
    X(zeKernelGetProperties) \
    X(zeKernelSetGroupSize) \
    X(zeKernelSetArgumentValue) \
    X(zeCommandListCreateImmediate) \
    X(zeCommandListDestroy) \
    X(zeCommandListAppendBarrier) \
    X(zeCommandListAppendMemoryCopy) \
    X(zeCommandListAppendLaunchKernel) \
    X(zeEventPoolCreate) \
    X(zeEventPoolDestroy) \
    X(zeEventCreate) \
    X(zeEventDestroy) \
    X(zeEventHostReset) \
    X(zeEventHostSynchronize) \
    X(zeEventQueryKernelTimestamp) \
    X(zesDeviceGetState) \
    X(zesDeviceProcessesGetState) \
    X(zesDeviceEnumFrequencyDomains) \
    X(zesFrequencyGetProperties) \
    X(zesFrequencyGetState) \
    X(zesDeviceEnumTemperatureSensors) \
    X(zesTemperatureGetState) \
    X(zesDeviceEnumPowerDomains) \
    X(zesPowerGetEnergyCounter)
// clang-format on

struct ze_functions {
#define ZE_DECLARE(name) __typeof__(name) *(name);
    ZE_FUNCTIONS(ZE_DECLARE)
#undef ZE_DECLARE
};

/* Usable once `ze_cards` has succeeded. */
extern struct ze_functions ze;

struct ze_card {
    ze_driver_handle_t driver;
    ze_device_handle_t handle;
    ze_device_properties_t properties; /* timerResolution is in ticks a second */
    ze_pci_ext_properties_t pci;
    bool has_pci;
    uint64_t memory_bytes;
    char uuid[37]; /* as torch.xpu prints it */
    char driver_version[32];
    bool simulated; /* it has no PCI vendor */
};

/* The visible GPUs, found once a process. The array is borrowed. */
MUST_CHECK bool ze_cards(const struct ze_card **cards, size_t *count, struct error *why);
/* NULL and the reason where that GPU is not visible. */
const struct ze_card *ze_card_find(const char *uuid, struct error *why);
/* NULL where the loader has no zesInit, or the driver refuses. */
zes_device_handle_t ze_card_sysman(const struct ze_card *card);
/* The loader's file with links resolved, which shows its version; NULL where none was found. */
const char *ze_loader_path(void);
bool ze_loader_has_sysman(void);
/* Such as "device lost (0x70000001)". Returns `buffer`. */
const char *ze_result_text(ze_result_t result, char buffer[64]);
