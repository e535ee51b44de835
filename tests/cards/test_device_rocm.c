#include "common/base/memory.h"
#include "tests/cards/fake_host.h"
#include "worker/device/vendor.h"

#include <math.h>
#include <stdlib.h>

#define NODE "sys/class/kfd/kfd/topology/nodes/"
#define CARD "sys/bus/pci/devices/0000:c1:00.0"
#define GPU "simd_count 1216\nvendor_id 4098\ndevice_id 29857\ndomain 0\n"

/* A CPU node, a card without a device file, and two usable cards. */
static int make_host(void **state) {
    (void)state;
    assert_non_null(mkdtemp(root));
    put(NODE "0", "properties", "simd_count 0\n");
    put(NODE "1", "properties", GPU "drm_render_minor 128\nlocation_id 256\n");
    put(NODE "2", "properties", GPU "drm_render_minor 129\nlocation_id 49408\nunique_id 255\n");
    put(NODE "3", "properties", GPU "drm_render_minor 130\nlocation_id 512\n");
    put("dev/dri", "renderD129", "");
    put("dev/dri", "renderD130", "");
    put(CARD, "product_name", "Test accelerator\n");
    put(CARD "/hwmon/hwmon4", "temp1_input", "41000\n");
    put(CARD "/hwmon/hwmon4", "temp2_input", "47500\n");
    put(CARD "/hwmon/hwmon4", "freq1_input", "0\n");
    put(CARD "/hwmon/hwmon4", "power1_input", "140000000\n");
    return unsetenv("ROCR_VISIBLE_DEVICES") | unsetenv("HIP_VISIBLE_DEVICES") |
           unsetenv("CUDA_VISIBLE_DEVICES");
}

static void usable_cards_are_numbered_as_the_runtime_does(void **state) {
    (void)state;
    struct device_list list = {0};
    struct error why;
    assert_true(rocm_discover(root, &list, &why));
    assert_int_equal(list.count, 2);
    assert_string_equal(list.items[0].uuid, "GPU-00000000000000ff");
    assert_string_equal(list.items[0].name, "Test accelerator");
    assert_string_equal(list.items[0].pci_id, "1002:74a1");
    assert_string_equal(list.items[1].name, "AMD GPU [0x74a1]");
    assert_string_equal(list.items[1].pin, "ROCR_VISIBLE_DEVICES=1");
    free(list.items);
}

static void the_hip_mask_counts_within_the_runtimes(void **state) {
    (void)state;
    setenv("ROCR_VISIBLE_DEVICES", "1,0", 1);
    setenv("HIP_VISIBLE_DEVICES", "1", 1);
    struct device_list list = {0};
    struct error why;
    assert_true(rocm_discover(root, &list, &why));
    assert_int_equal(list.count, 1);
    assert_string_equal(list.items[0].pin, "ROCR_VISIBLE_DEVICES=0");
    free(list.items);
}

static void hwmon_gives_the_hottest_sensor_and_never_zero(void **state) {
    (void)state;
    struct health health = {.clock_mhz = NAN, .temperature_c = NAN, .power_w = NAN};
    char *folder = xasprintf("%s/" CARD, root);
    health_read_hwmon(folder, &health);
    free(folder);
    assert_true(health.temperature_c == 47.5 && health.power_w == 140 && isnan(health.clock_mhz));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usable_cards_are_numbered_as_the_runtime_does),
        cmocka_unit_test(the_hip_mask_counts_within_the_runtimes),
        cmocka_unit_test(hwmon_gives_the_hottest_sensor_and_never_zero),
    };
    return cmocka_run_group_tests(tests, make_host, remove_host);
}
