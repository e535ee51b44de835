/* A stand-in for NVML with three cards. The second is denied, as by a cgroup.
 *
 *   TEST_NVML_REASONS   the active clock event reasons, in hex
 *   TEST_NVML_PID       a process on every card, besides the caller */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
};

static const char *const uuids[] = {"GPU-aaaa0000", "GPU-bbbb1111", "GPU-aaaa2222"};

int nvmlInit_v2(void) {
    return 0;
}

const char *nvmlErrorString(int result) {
    return result == NO_PERMISSION ? "Insufficient Permissions" : "Not Found";
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "1.2.3");
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 3;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **card) {
    *card = uuids[index];
    return index == 1 ? NO_PERMISSION : 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const char **card) {
    for (unsigned i = 0; i < 3; i++)
        if (strcmp(uuid, uuids[i]) == 0)
            return nvmlDeviceGetHandleByIndex_v2(i, card);
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(const char *card, char *text, unsigned size) {
    snprintf(text, size, "%s", card);
    return 0;
}

int nvmlDeviceGetName(const char *card, char *text, unsigned size) {
    (void)card;
    snprintf(text, size, "NVML test card");
    return 0;
}

/* By offset, so that the test does not share the caller's idea of the structure. */
int nvmlDeviceGetPciInfo_v3(const char *card, char *info) {
    (void)card;
    memset(info, 0, 68);
    memcpy(info + 16, (uint32_t[]){0x7e57, 0x3b, 0, 0x000110de}, 16);
    return 0;
}

int nvmlDeviceGetMemoryInfo(const char *card, uint64_t memory[3]) {
    (void)card;
    memcpy(memory, (uint64_t[]){1000, 600, 400}, sizeof(uint64_t[3]));
    return 0;
}

int nvmlDeviceGetClockInfo(const char *card, int domain, unsigned *mhz) {
    (void)card;
    *mhz = domain == 1 ? 1500 : 1;
    return 0;
}

int nvmlDeviceGetTemperature(const char *card, int sensor, unsigned *celsius) {
    (void)card, (void)sensor;
    *celsius = 0;
    return NO_PERMISSION;
}

int nvmlDeviceGetPowerUsage(const char *card, unsigned *milliwatts) {
    (void)card;
    *milliwatts = 250500;
    return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(const char *card, uint64_t *reasons) {
    (void)card;
    const char *setting = getenv("TEST_NVML_REASONS");
    *reasons = setting ? strtoull(setting, NULL, 16) : 0;
    return 0;
}

/* An entry has 24 bytes, and starts with the process. */
int nvmlDeviceGetComputeRunningProcesses_v3(const char *card, unsigned *count, uint32_t *entries) {
    (void)card;
    const char *other = getenv("TEST_NVML_PID");
    *count = other ? 2 : 1;
    entries[0] = getpid();
    entries[6] = other ? strtoul(other, NULL, 10) : 0;
    return 0;
}
