/* What the doctor says of an Intel card that Level Zero does not show. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "tests/cards/fake_host.h"
#include "worker/doctor/drivers.h"
#include "worker/doctor/finding.h"

#include <stdlib.h>

#define INTEGRATED "sys/bus/pci/devices/0000:00:02.0"
#define CARD "sys/bus/pci/devices/0000:03:00.0"

static void put_intel_gpu(const char *folder) {
    put(folder, "class", "0x030000\n");
    put(folder, "vendor", "0x8086\n");
    put(folder, "device", "0xe223\n");
}

static int make_host(void **state) {
    (void)state;
    assert_non_null(mkdtemp(root));
    put_intel_gpu(INTEGRATED);
    return setenv("ZE_AFFINITY_MASK", "127", 1);
}

static void expect(bool has_gpu, const char *check, const char *status, const char *fix) {
    json_t *findings = json_array(), *finding, *found = NULL;
    drivers_check(root, has_gpu, findings);
    size_t index;
    json_array_foreach (findings, index, finding) {
        if (text_equal(json_get_string(finding, "check", NULL), check))
            found = finding;
    }
    assert_string_equal(json_get_string(found, "status", "missing"), status);
    assert_contains(json_get_string(found, "fix", ""), fix);
    json_decref(findings);
}

static void each_missing_layer_is_named_in_turn(void **state) {
    (void)state;
    expect(false, "intel-gpu", "absent", "");

    put_intel_gpu(CARD);
    expect(false, "kernel-driver", "failed", "linux-firmware");
    put(CARD, "uevent", "DRIVER=xe\nPCI_CLASS=30000\n");
    put(CARD "/drm/renderD129", "dev", "226:129\n");
    expect(false, "kernel-driver", "ok", "");

    expect(false, "render-access", "failed", "--device /dev/dri");
    expect(true, "render-access", "warning", "--device /dev/dri");
    put("dev/dri", "renderD129", "");
    expect(false, "render-access", "ok", "");

    expect(false, "level-zero-driver", "failed", "ZE_AFFINITY_MASK is set");
    put(CARD, "resource", "0xa0000000 0xa0ffffff 0x14\n0x0 0x0 0x0\n0xb0000000 0xbfffffff 0x14\n");
    expect(false, "resizable-bar", "warning", "Resizable BAR");
    put(CARD, "resource", "0xa0000000 0xa0ffffff 0x14\n0x4000000000 0x47ffffffff 0x14\n");
    expect(false, "resizable-bar", "missing", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_missing_layer_is_named_in_turn)};
    return cmocka_run_group_tests(tests, make_host, remove_host);
}
