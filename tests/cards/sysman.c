/* The test driver's Sysman. Its handles are not the core API's, and it ignores the mask. Card N
 * runs at 2000 + N MHz and 50 + N degrees, and draws 100 W. */
#include "tests/cards/driver.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Also the handle of the card's clock, sensor and power domain. */
struct watched {
    const struct card *card;
};

static struct watched watched[MAX_CARDS];

static const struct card *card_of(void *handle) {
    return ((struct watched *)handle)->card;
}

static bool denied(void *handle) {
    if (!card_has(card_of(handle), "denied"))
        return false;
    card_mark(card_of(handle), "denied");
    return true;
}

static ze_result_t init(uint32_t flags) {
    (void)flags;
    for (int i = 0; i < MAX_CARDS; i++)
        watched[i].card = &cards[i];
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_drivers(uint32_t *count, zes_driver_handle_t *drivers) {
    return list_handles(count, drivers, (void *[]){watched}, 1);
}

static ze_result_t get_by_uuid(zes_driver_handle_t driver, ze_device_uuid_t uuid,
                               zes_device_handle_t *out, ze_bool_t *on_tile, uint32_t *tile) {
    (void)driver;
    *on_tile = *tile = 0;
    for (int i = 0; i < card_count(); i++) {
        ze_device_uuid_t candidate = card_uuid(&cards[i]);
        if (memcmp(candidate.id, uuid.id, sizeof uuid.id) == 0) {
            *out = (zes_device_handle_t)&watched[i];
            return ZE_RESULT_SUCCESS;
        }
    }
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

static ze_result_t get_state(zes_device_handle_t device, zes_device_state_t *out) {
    bool wedged = card_has(card_of(device), "broken") && card_marked(card_of(device), "broken");
    out->reset = wedged ? ZES_RESET_REASON_FLAG_WEDGED : 0;
    return ZE_RESULT_SUCCESS;
}

/* The caller has run work, and process 1 has merely opened the card. */
static ze_result_t get_processes(zes_device_handle_t device, uint32_t *count,
                                 zes_process_state_t *out) {
    if (denied(device))
        return ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS;
    const char *stranger = getenv("TEST_DRIVER_STRANGER");
    const zes_process_state_t all[] = {
        {.processId = getpid(), .engines = ZES_ENGINE_TYPE_FLAG_COMPUTE},
        {.processId = 1},
        {.processId = stranger ? strtol(stranger, NULL, 10) : 0,
         .engines = ZES_ENGINE_TYPE_FLAG_COMPUTE},
    };
    uint32_t available = card_has(card_of(device), "stranger") ? 3 : 2;
    if (out && *count < available)
        return ZE_RESULT_ERROR_INVALID_SIZE;
    *count = available;
    if (out)
        memcpy(out, all, available * sizeof *all);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_clocks(zes_device_handle_t device, uint32_t *count, zes_freq_handle_t *out) {
    return list_handles(count, out, (void *[]){device}, 1);
}

static ze_result_t get_sensors(zes_device_handle_t device, uint32_t *count,
                               zes_temp_handle_t *out) {
    return list_handles(count, out, (void *[]){device}, 1);
}

static ze_result_t get_domains(zes_device_handle_t device, uint32_t *count, zes_pwr_handle_t *out) {
    return list_handles(count, out, (void *[]){device}, 1);
}

static ze_result_t get_clock_properties(zes_freq_handle_t clock, zes_freq_properties_t *out) {
    (void)clock;
    out->type = ZES_FREQ_DOMAIN_GPU;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_clock_state(zes_freq_handle_t clock, zes_freq_state_t *out) {
    const struct card *card = card_of(clock);
    out->actual = denied(clock) ? -1 : 2000 + card->index;
    out->throttleReasons = card_has(card, "capped") ? ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP : 0;
    if (card_has(card, "hot") ||
        (card_has(card, "throttle") && card_marked(card, "timed") && card_mark(card, "throttle")))
        out->throttleReasons |= ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_temperature(zes_temp_handle_t sensor, double *out) {
    *out = denied(sensor) ? 0 : 50 + card_of(sensor)->index;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_energy(zes_pwr_handle_t domain, zes_power_energy_counter_t *out) {
    if (denied(domain))
        return ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    out->timestamp = (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
    out->energy = out->timestamp * 100;
    return ZE_RESULT_SUCCESS;
}

/* Older headers lack the next two tables and the third slot of the driver's, so they are filled by
 * position. The names are set by the linker, since newer headers declare them with other types. */
EXPORT ze_result_t get_global_table(ze_api_version_t version,
                                    void **table) __asm__("zesGetGlobalProcAddrTable");
EXPORT ze_result_t get_experimental_table(ze_api_version_t version,
                                          void **table) __asm__("zesGetDriverExpProcAddrTable");

ze_result_t get_global_table(ze_api_version_t version, void **table) {
    (void)version;
    table[0] = init;
    return ZE_RESULT_SUCCESS;
}

ze_result_t get_experimental_table(ze_api_version_t version, void **table) {
    (void)version;
    table[0] = get_by_uuid;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zesGetDriverProcAddrTable(ze_api_version_t version,
                                             zes_driver_dditable_t *table) {
    if (version >= ZE_MAKE_VERSION(1, 5))
        ((void **)table)[2] = get_drivers;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zesGetDeviceProcAddrTable(ze_api_version_t version,
                                             zes_device_dditable_t *table) {
    (void)version;
    table->pfnGetState = get_state;
    table->pfnProcessesGetState = get_processes;
    table->pfnEnumFrequencyDomains = get_clocks;
    table->pfnEnumTemperatureSensors = get_sensors;
    table->pfnEnumPowerDomains = get_domains;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zesGetFrequencyProcAddrTable(ze_api_version_t version,
                                                zes_frequency_dditable_t *table) {
    (void)version;
    table->pfnGetProperties = get_clock_properties;
    table->pfnGetState = get_clock_state;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zesGetTemperatureProcAddrTable(ze_api_version_t version,
                                                  zes_temperature_dditable_t *table) {
    (void)version;
    table->pfnGetState = get_temperature;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zesGetPowerProcAddrTable(ze_api_version_t version, zes_power_dditable_t *table) {
    (void)version;
    table->pfnGetEnergyCounter = get_energy;
    return ZE_RESULT_SUCCESS;
}
