#include "worker/doctor/drivers.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/device/vendor.h"
#include "worker/device/ze_loader.h"
#include "worker/doctor/finding.h"
#include "worker/doctor/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without Resizable BAR a card shows this much of its memory. */
static const uint64_t SMALL_BAR_BYTES = 256 << 20;

static void check_kernel_driver(const struct pci_gpu *gpu, enum verdict trouble, json_t *findings) {
    if (!text_is_choice(gpu->driver, "xe|i915")) {
        finding_fix(finding_add(findings, "kernel-driver", trouble, "8086:%04x at %s has %s%s",
                                gpu->device, gpu->address,
                                gpu->driver[0] ? "the driver " : "no driver", gpu->driver),
                    "boot a kernel whose xe driver knows this card, with a current linux-firmware; "
                    "`sudo dmesg | grep -w xe` says why it did not bind");
        return;
    }
    finding_add(findings, "kernel-driver", VERDICT_OK, "8086:%04x at %s has %s", gpu->device,
                gpu->address, gpu->driver);
    if (gpu->largest_bar && gpu->largest_bar <= SMALL_BAR_BYTES)
        finding_fix(
            finding_add(findings, "resizable-bar", VERDICT_WARNING,
                        "%s shows only %u MB of its memory, and Intel's driver may refuse it",
                        gpu->address, (unsigned)(gpu->largest_bar >> 20)),
            "turn on Resizable BAR and Above 4G Decoding in the firmware settings");
}

static void check_access(const char *root, const struct pci_gpu *gpu, enum verdict trouble,
                         json_t *findings) {
    char *path = xasprintf("%s/dev/dri/%s", root, gpu->render_node);
    int node = open(path, O_RDWR | O_CLOEXEC);
    bool forbidden = node < 0 && errno == EACCES;
    json_t *finding =
        node >= 0 ? finding_add(findings, "render-access", VERDICT_OK, "%s can be opened", path)
                  : finding_add(findings, "render-access", trouble, "cannot open %s: %m", path);
    struct stat status;
    if (node >= 0) {
        close(node);
    } else if (forbidden && stat(path, &status) == 0) {
        const struct group *group = getgrgid(status.st_gid);
        finding_fix(finding,
                    "run `sudo usermod -aG %s $USER` and log in again; give a container "
                    "--group-add %u",
                    group && status.st_gid ? group->gr_name : "render", status.st_gid);
    } else {
        finding_fix(finding, "give a container --device /dev/dri, a pod the resource "
                             "gpu.intel.com/xe, and a Slurm job --gres=gpu:N");
    }
    free(path);
}

static void check_loader(enum verdict trouble, json_t *findings) {
    const char *path = ze_loader_path();
    if (!path)
        finding_fix(finding_add(findings, "level-zero-loader", trouble,
                                "libze_loader.so.1 is missing or does not load"),
                    "install libze1 from the same source as Intel's driver");
    else if (!ze_loader_has_sysman())
        finding_fix(finding_add(findings, "level-zero-loader", VERDICT_WARNING,
                                "%s has no zesInit, so clocks and throttling are unknown", path),
                    "install a current libze1 from the same source as Intel's driver");
    else
        finding_add(findings, "level-zero-loader", VERDICT_OK, "%s", path);
}

static const char *mask_in_force(const char *const *variables) {
    while (*variables && !getenv(*variables))
        variables++;
    return *variables;
}

static const struct vendor {
    const char *check;
    const char *masks[3];
    const char *remedy;
} intel = {"level-zero-driver",
           {"ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"},
           "install a libze-intel-gpu1 (Intel's compute runtime) that knows this card"},
  nvidia = {"nvidia-driver",
            {"CUDA_VISIBLE_DEVICES"},
            "make `nvidia-smi` work; give a container --gpus all"},
  amd = {"amd-driver",
         {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"},
         "make `rocminfo` work; give a container --device /dev/kfd --device /dev/dri"};

/* `why` is empty when the vendor's software started. Frees the cards. */
static void report_cards(const struct vendor *vendor, struct device_list *cards,
                         const struct error *why, enum verdict trouble, json_t *findings) {
    const char *mask = mask_in_force(vendor->masks);
    if (cards->count) {
        const char *version = cards->items[0].driver;
        finding_add(findings, vendor->check, VERDICT_OK, "%s shows %zu GPU%s",
                    *version ? version : "it", cards->count, cards->count == 1 ? "" : "s");
    } else {
        finding_fix(finding_add(findings, vendor->check, trouble, "%s",
                                why->message[0] ? why->message : "it shows no GPU"),
                    "%s%s%s", mask ? mask : "", mask ? " is set and may hide the cards; else " : "",
                    vendor->remedy);
    }
    free(cards->items);
}

static size_t count_discrete(const struct pci_gpu *gpus, size_t count, unsigned vendor) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += gpus[i].vendor == vendor && !gpus[i].integrated;
    return found;
}

static void check_intel(const char *root, const struct pci_gpu *gpus, size_t count,
                        enum verdict trouble, json_t *findings) {
    struct device_list cards = {0};
    struct error why = {0};
    bool visible = xpu_discover(&cards, &why) && cards.count;
    if (!visible && !count_discrete(gpus, count, PCI_VENDOR_INTEL)) {
        finding_add(findings, "intel-gpu", VERDICT_ABSENT, "this host has no discrete Intel GPU");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (gpus[i].vendor != PCI_VENDOR_INTEL || gpus[i].integrated)
            continue;
        check_kernel_driver(&gpus[i], trouble, findings);
        if (gpus[i].render_node[0])
            check_access(root, &gpus[i], trouble, findings);
    }
    check_loader(trouble, findings);
    report_cards(&intel, &cards, &why, trouble, findings);
}

void drivers_check(const char *root, bool has_gpu, json_t *findings) {
    size_t count;
    struct pci_gpu *gpus = pci_gpus(root, &count);
    check_intel(root, gpus, count, has_gpu ? VERDICT_WARNING : VERDICT_FAILED, findings);

    /* Many hosts have one of these only for their display. */
    struct device_list cards = {0};
    struct error why = {0};
    if ((cuda_discover(&cards, &why) && cards.count) ||
        count_discrete(gpus, count, PCI_VENDOR_NVIDIA))
        report_cards(&nvidia, &cards, &why, VERDICT_WARNING, findings);
    cards = (struct device_list){0};
    why = (struct error){0};
    if ((rocm_discover(root, &cards, &why) && cards.count) ||
        count_discrete(gpus, count, PCI_VENDOR_AMD))
        report_cards(&amd, &cards, &why, VERDICT_WARNING, findings);
    free(gpus);
}

bool drivers_accept_cards(const char *selection, const struct device *devices, size_t count,
                          struct error *error) {
    if (selection || count != 1 || !text_equal(devices->uuid, "cpu"))
        return true;
    json_t *findings = json_array(), *finding;
    drivers_check("", false, findings);
    struct text causes = {0};
    size_t i;
    json_array_foreach (findings, i, finding)
        if (json_get_string(finding, "fix", NULL))
            text_printf(&causes, "\n  %s: %s\n    fix: %s", json_get_string(finding, "check", ""),
                        json_get_string(finding, "message", ""),
                        json_get_string(finding, "fix", ""));
    bool accepted =
        !causes.length || error_set(error, ERROR_FAILED,
                                    "this host has a GPU that cannot be used. Mend that, or give "
                                    "--devices cpu to tune the CPU.%s",
                                    causes.data);
    text_free(&causes);
    json_decref(findings);
    return accepted;
}
