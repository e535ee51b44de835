/* The GPUs on the PCI bus as the kernel shows them, whether or not a driver works. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PCI_VENDOR_AMD = 0x1002,
    PCI_VENDOR_NVIDIA = 0x10de,
    PCI_VENDOR_INTEL = 0x8086,
};

struct pci_gpu {
    char address[32];
    unsigned vendor, device;
    char driver[32];      /* the kernel's; empty when none is bound */
    char render_node[32]; /* "renderD128", or empty */
    uint64_t largest_bar; /* bytes; 0 if unknown */
    bool integrated;      /* known for Intel only */
};

/* `root` is put before /sys: "" on a real host. The caller frees the result. */
struct pci_gpu *pci_gpus(const char *root, size_t *count);
