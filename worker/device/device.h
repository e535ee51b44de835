/* The cards of this host, and their health. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

struct device {
    char backend[8]; /* "xpu", "cuda", "rocm" or "cpu" */
    char uuid[64];   /* with the host's name, identifies the card */
    char name[256];  /* as the driver reports it */
    char model[256]; /* the same for every name of one PCI id */
    char pci_id[16]; /* "8086:e223"; empty for a CPU */
    char pci_address[32];
    char driver[128];
    char pin[128];        /* "NAME=value" that shows a child this card alone; may be empty */
    const char *unset[3]; /* inherited masks that would hide it from a pinned child, then NULL */
    uint64_t memory_bytes;
    bool integrated;
    bool simulated;
};

/* The cards that the inherited masks allow, narrowed by `selection` (--devices: NULL, or a list of
 * indices, UUIDs, backend names and "integrated"). With no GPU and no selection: the CPU.
 * TUNEFLEET_SIMULATED_CARDS=N replaces them all by N simulated "cpu" cards.
 * The caller frees `*devices`. */
MUST_CHECK bool devices_discover(const char *selection, struct device **devices, size_t *count,
                                 struct error *error);

/* Names the build of the compiler inside the card's driver, where that is upgraded apart from the
 * driver, as Intel's is. Else NULL. It reads the disk each time. The caller frees. */
char *device_compiler(const struct device *device);

/* NAN, -1 and an empty string mean unknown. A monitor belongs to one thread at a time. */
struct health {
    double clock_mhz;
    double temperature_c;
    double power_w;
    int throttled;       /* 1 for a reason that disturbs timing; a power cap under load does not */
    char throttle[128];  /* every active reason, comma-separated, or "none" */
    int other_processes; /* on the card, not counting our descendants */
    bool lost;
};

struct health_monitor;

/* Never fails: without the library or the privilege, readings are unknown. */
struct health_monitor *health_open(const struct device *device);
void health_close(struct health_monitor *monitor);
/* Cheap enough to call after every measurement. */
struct health health_read(struct health_monitor *monitor);
