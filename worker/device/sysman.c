/* The health of an Intel card, from Level Zero's Sysman. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "worker/device/owner.h"
#include "worker/device/vendor.h"
#include "worker/device/ze_loader.h"

#include <math.h>

enum {
    MAX_HANDLES = 32,
    MAX_PROCESSES = 256,
    /* The energy counter moves in steps, so a shorter span gives no useful power. */
    MIN_ENERGY_MICROSECONDS = 20000,
};

struct sysman_monitor {
    struct health_monitor base;
    zes_device_handle_t device;
    zes_freq_handle_t frequency;
    zes_pwr_handle_t power;
    zes_temp_handle_t sensors[MAX_HANDLES];
    uint32_t sensor_count;
    zes_power_energy_counter_t last_energy;
    double last_power_w;
    double last_celsius, sensed_at;
};

/* A server's card runs into its power limits too, so they are part of what is measured. */
static const struct throttle_reason throttle_reasons[] = {
    {ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP, "power-cap", false},
    {ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP, "burst-power-cap", false},
    {ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT, "current-limit", false},
    {ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT, "thermal", true},
    {ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT, "power-supply", true},
    {ZES_FREQ_THROTTLE_REASON_FLAG_SW_RANGE, "software-range", false},
    {ZES_FREQ_THROTTLE_REASON_FLAG_HW_RANGE, "hardware-range", false},
    /* Newer than the oldest supported headers. */
    {ZE_BIT(7), "voltage", false},
    {ZE_BIT(8), "board-thermal", true},
    {ZE_BIT(9), "power", false},
};

static void read_power(struct sysman_monitor *monitor) {
    zes_power_energy_counter_t now, *last = &monitor->last_energy;
    if (!monitor->power || ze.zesPowerGetEnergyCounter(monitor->power, &now)) {
        monitor->last_power_w = NAN;
        return;
    }
    if (now.timestamp - last->timestamp < MIN_ENERGY_MICROSECONDS)
        return;
    /* Microjoules over microseconds. A counter that wrapped or stood still says nothing. */
    bool usable = last->timestamp && now.timestamp > last->timestamp && now.energy > last->energy;
    monitor->last_power_w =
        usable ? (double)(now.energy - last->energy) / (double)(now.timestamp - last->timestamp)
               : NAN;
    *last = now;
}

static void read_temperature(struct sysman_monitor *monitor) {
    monitor->last_celsius = NAN;
    for (uint32_t i = 0; i < monitor->sensor_count; i++) {
        /* Without the privilege the driver reports success and 0. */
        double celsius = 0;
        if (!ze.zesTemperatureGetState(monitor->sensors[i], &celsius) && celsius > 0)
            monitor->last_celsius = fmax(monitor->last_celsius, celsius);
    }
}

static void read_health(struct health_monitor *base, struct health *health) {
    struct sysman_monitor *monitor = (struct sysman_monitor *)base;
    zes_device_state_t state = {.stype = ZES_STRUCTURE_TYPE_DEVICE_STATE};
    ze_result_t result = ze.zesDeviceGetState(monitor->device, &state);
    health->lost = result == ZE_RESULT_ERROR_DEVICE_LOST ||
                   (!result && (state.reset & ZES_RESET_REASON_FLAG_WEDGED));

    zes_freq_state_t frequency = {.stype = ZES_STRUCTURE_TYPE_FREQ_STATE};
    /* The driver reports success and -1 when it may not read its files. A card that has already
     * gone to sleep has an actual clock of 0. */
    if (monitor->frequency && !ze.zesFrequencyGetState(monitor->frequency, &frequency) &&
        frequency.actual >= 0) {
        if (frequency.actual > 0)
            health->clock_mhz = frequency.actual;
        health_set_throttle(health, frequency.throttleReasons, throttle_reasons,
                            ARRAY_LENGTH(throttle_reasons));
    }
    if (clock_now() - monitor->sensed_at > SENSOR_SECONDS) {
        read_temperature(monitor);
        read_power(monitor);
        monitor->sensed_at = clock_now();
    }
    health->temperature_c = monitor->last_celsius;
    health->power_w = monitor->last_power_w;
}

static int count_other_processes(struct health_monitor *base) {
    zes_process_state_t processes[MAX_PROCESSES] = {0};
    for (size_t i = 0; i < MAX_PROCESSES; i++)
        processes[i].stype = ZES_STRUCTURE_TYPE_PROCESS_STATE;
    uint32_t count = MAX_PROCESSES;
    if (ze.zesDeviceProcessesGetState(((struct sysman_monitor *)base)->device, &count, processes))
        return -1;
    /* Every Level Zero program opens every card, so only those that ran something count. */
    int strangers = 0;
    for (uint32_t i = 0; i < count && i < MAX_PROCESSES; i++)
        strangers +=
            processes[i].engines && owner_of((pid_t)processes[i].processId) == OWNER_STRANGER;
    /* The driver searches /proc, and silently skips the processes that it may not look into. */
    return strangers || owner_sees_everyone() ? strangers : -1;
}

static zes_freq_handle_t find_gpu_clock(zes_device_handle_t device) {
    zes_freq_handle_t domains[MAX_HANDLES];
    uint32_t count = MAX_HANDLES;
    if (ze.zesDeviceEnumFrequencyDomains(device, &count, domains))
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        zes_freq_properties_t about = {.stype = ZES_STRUCTURE_TYPE_FREQ_PROPERTIES};
        if (!ze.zesFrequencyGetProperties(domains[i], &about) && about.type == ZES_FREQ_DOMAIN_GPU)
            return domains[i];
    }
    return NULL;
}

/* The first domain with a counter: Intel's driver lists the widest first. */
static void find_power_domain(struct sysman_monitor *monitor) {
    zes_pwr_handle_t domains[MAX_HANDLES];
    uint32_t count = MAX_HANDLES;
    if (ze.zesDeviceEnumPowerDomains(monitor->device, &count, domains))
        return;
    for (uint32_t i = 0; i < count && !monitor->power; i++)
        if (!ze.zesPowerGetEnergyCounter(domains[i], &monitor->last_energy))
            monitor->power = domains[i];
}

struct health_monitor *xpu_health_open(const struct device *device) {
    struct error ignored;
    const struct ze_card *card = ze_card_find(device->uuid, &ignored);
    zes_device_handle_t handle = card ? ze_card_sysman(card) : NULL;
    if (!handle)
        return NULL;
    struct sysman_monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->base.read = read_health;
    monitor->base.count_other_processes = count_other_processes;
    monitor->device = handle;
    monitor->frequency = find_gpu_clock(handle);
    monitor->sensor_count = MAX_HANDLES;
    if (ze.zesDeviceEnumTemperatureSensors(handle, &monitor->sensor_count, monitor->sensors))
        monitor->sensor_count = 0;
    monitor->last_power_w = NAN;
    monitor->sensed_at = -INFINITY;
    find_power_domain(monitor);
    return &monitor->base;
}
