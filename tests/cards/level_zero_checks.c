/* level_zero_checks FOLDER driver|ocloc: the Level Zero backend on the test driver's first card, or
 * its ocloc path for a B70, which needs no card. test_level_zero.py sets up the environment. */
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "tests/unit.h"
#include "worker/runners/native/level_zero/compiler.h"
#include "worker/runners/native/level_zero/level_zero.h"
#include "worker/runners/native/level_zero/ze_info.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define assert_works(call)                                                                         \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s", fault.message);                                                         \
    } while (0)

enum {
    ITEMS = 2048,
    GROUP = 64,
    SECONDS = 300,
};

static const char first_card[] = "7e570000-0000-0000-0000-000000000000";
static const struct backend *const backend = &level_zero_backend;
static const char *scratch;
static struct fault fault;

static const char reverse_source[] =
    "kernel void reverse(global int *data, int add, int rounds) {\n"
    "    local int staged[LOCAL];\n"
    "    int value = data[get_global_id(0)];\n"
    "    for (int i = 0; i < rounds; i++) value = value * value + i;\n"
    "    staged[get_local_id(0)] = value;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    data[get_global_id(0)] = staged[get_local_size(0) - 1 - get_local_id(0)] + add;\n"
    "}\n";

/* 150 live values a lane need more than 128 registers, and fewer than 256. */
static const char greedy_source[] =
    "#define EACH _Pragma(\"unroll\") for (int i = 0; i < 150; i++)\n"
    "kernel __attribute__((intel_reqd_sub_group_size(16))) void greedy(global float *data, int n) "
    "{\n"
    "    float live[150];\n"
    "    EACH live[i] = data[i * n + get_global_id(0)];\n"
    "    for (int j = 0; j < n; j++) EACH live[i] = live[i] * j + live[(i + 1) % 150];\n"
    "    float sum = 0;\n"
    "    EACH sum += live[i];\n"
    "    data[get_global_id(0)] = sum;\n"
    "}\n";

static const struct backend_build reverse = {
    reverse_source, "-DLOCAL=64", "reverse", {GROUP, 1, 1}};

struct bench {
    struct backend_device *device;
    struct backend_queue *queue;
    struct backend_buffer *buffer;
    struct backend_program *program;
    char folder[PATH_MAX];
};

static void compile(struct bench *bench, const struct backend_build *build) {
    snprintf(bench->folder, sizeof bench->folder, "%s/build-XXXXXX", scratch);
    assert_non_null(mkdtemp(bench->folder));
    assert_works(backend->compile(bench->device, build, bench->folder, &fault));
}

static int open_card(void **state) {
    struct bench *bench = *state = xcalloc(1, sizeof *bench);
    struct backend_target target = {.uuid = first_card, .pci_id = "0000:0001", .cache = scratch};
    assert_works(bench->device = backend->open(&target, &fault));
    assert_works(bench->queue = backend->queue_new(bench->device, &fault));
    assert_works(bench->buffer = backend->buffer_new(bench->device, sizeof(int[ITEMS]), &fault));
    compile(bench, &reverse);
    assert_works(bench->program = backend->load(bench->device, &reverse, bench->folder, &fault));
    return 0;
}

static int open_b70_compiler(void **state) {
    struct bench *bench = *state = xcalloc(1, sizeof *bench);
    struct backend_target target = {.pci_id = "8086:e223", .cache = scratch, .compile_only = true};
    assert_works(bench->device = backend->open(&target, &fault));
    return 0;
}

static int close_bench(void **state) {
    struct bench *bench = *state;
    backend->queue_free(bench->queue);
    backend->buffer_free(bench->buffer);
    backend->unload(bench->program);
    backend->close(bench->device);
    free(bench);
    return 0;
}

static bool time_launch(struct bench *bench, int rounds, double *microseconds) {
    const struct backend_argument arguments[] = {
        {bench->buffer}, {.integer = 0}, {.integer = rounds}};
    const struct backend_launch launch = {bench->program, arguments, 3, {ITEMS / GROUP, 1, 1}};
    return backend->run(bench->queue, &launch, 1, SECONDS, microseconds, &fault);
}

static void launches_run_in_order_on_a_view(void **state) {
    struct bench *bench = *state;
    assert_true(bench->device->simulated);
    assert_int_equal(bench->program->argument_count, 3);
    assert_int_equal(bench->program->local_bytes, sizeof(int[GROUP]));
    int data[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        data[i] = i;
    assert_works(backend->write(bench->queue, bench->buffer, 0, data, sizeof data, &fault));
    struct backend_buffer *half = backend->buffer_view(bench->buffer, 4096, 4096, &fault);
    const struct backend_argument arguments[] = {{half}, {.integer = 1000}, {.integer = 0}};
    const struct backend_launch launch = {bench->program, arguments, 3, {ITEMS / 2 / GROUP, 1, 1}};
    double microseconds[2];
    assert_works(backend->submit(bench->queue, &launch, &fault));
    assert_works(backend->run(bench->queue, (struct backend_launch[]){launch, launch}, 2, SECONDS,
                              microseconds, &fault));
    assert_works(backend->read(bench->queue, bench->buffer, 0, data, sizeof data, &fault));
    backend->buffer_free(half);
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(data[i], i < ITEMS / 2 ? i : (i ^ (GROUP - 1)) + 3000);
}

static void a_launch_lasts_no_longer_than_the_wait_for_it(void **state) {
    double microseconds, start = clock_now();
    assert_works(time_launch(*state, 2000, &microseconds));
    /* Four million multiplications. */
    assert_true(microseconds > 20);
    assert_true(microseconds < (clock_now() - start) * 1e6);
}

static void ticks_become_microseconds(void **state) {
    (void)state;
    assert_float_equal(ze_ticks_to_microseconds(100, 292, 64, 19200000), 10, 1e-6);
    assert_float_equal(ze_ticks_to_microseconds(UINT64_MAX - 95, 96, 64, 19200000), 10, 1e-6);
    assert_float_equal(ze_ticks_to_microseconds(UINT32_MAX - 95, 96, 32, 19200000), 10, 1e-6);
}

static void what_cannot_launch_is_dropped(void **state) {
    struct bench *bench = *state;
    struct backend_build build = reverse;
    build.local[0] = 2048;
    assert_null(backend->load(bench->device, &build, bench->folder, &fault));
    assert_int_equal(fault.status, TRIAL_OUT_OF_RESOURCES);
    build = reverse;
    build.defines = "-DLOCAL=40000";
    compile(bench, &build);
    assert_null(backend->load(bench->device, &build, bench->folder, &fault));
    assert_int_equal(fault.status, TRIAL_OUT_OF_RESOURCES);
    assert_contains(fault.message, "160000 bytes of local memory");
}

static void a_damaged_module_never_reaches_the_driver(void **state) {
    struct bench *bench = *state;
    compile(bench, &reverse);
    char *path = xasprintf("%s/kernel.spv", bench->folder);
    struct error error;
    assert_true(file_write_atomic(path, "junk", 4, 0644, &error));
    free(path);
    assert_null(backend->load(bench->device, &reverse, bench->folder, &fault));
    assert_true(fault.corrupt);
}

static void a_bad_source_gives_the_compilers_words(void **state) {
    struct bench *bench = *state;
    struct backend_build build = reverse;
    build.defines = "-DLOCAL=nonsense";
    assert_false(backend->compile(bench->device, &build, scratch, &fault));
    assert_int_equal(fault.status, TRIAL_COMPILE_ERROR);
    assert_contains(fault.message, "undeclared identifier 'nonsense'");
}

static void another_card_is_refused(void **state) {
    (void)state;
    struct backend_target target = {.uuid = "elsewhere", .pci_id = "0000:0001", .cache = scratch};
    assert_null(backend->open(&target, &fault));
    assert_contains(fault.message, first_card);
}

static void a_hang_and_a_lost_card_are_fatal(void **state) {
    double microseconds;
    setenv("TEST_DRIVER_FAULTS", "0:hang,0:lost", 1);
    assert_false(time_launch(*state, 0, &microseconds));
    assert_true(fault.status == TRIAL_HANG && fault.fatal);
    struct bench *bench = *state;
    backend->queue_free(bench->queue);
    assert_works(bench->queue = backend->queue_new(bench->device, &fault));
    assert_false(time_launch(bench, 0, &microseconds));
    assert_true(fault.status == TRIAL_DEVICE_LOST && fault.fatal);
}

static struct backend_program resources_of(struct bench *bench, const struct backend_build *build) {
    compile(bench, build);
    struct text code = {0};
    bool native;
    struct backend_program program, ignored;
    assert_works(ze_module_read(bench->folder, &code, &native, &fault));
    assert_true(native);
    assert_true(ze_info_read(code.data, code.length, build->entry, &program));
    assert_false(ze_info_read(code.data, code.length, "absent", &ignored));
    /* ASan watches that a cut binary is not read past its end. */
    for (size_t length = 1; length < code.length; length += 1 + length / 8) {
        char *cut = memcpy(xcalloc(length, 1), code.data, length);
        ze_info_read(cut, length, build->entry, &ignored);
        free(cut);
    }
    text_free(&code);
    return program;
}

static void machine_code_shows_spills(void **state) {
    struct backend_build greedy = {greedy_source, "", "greedy", {GROUP, 1, 1}, .registers = 128};
    struct backend_program small = resources_of(*state, &greedy);
    assert_int_equal(small.registers, 128);
    assert_true(small.spill_bytes > 0);
    greedy.registers = 256;
    struct backend_program large = resources_of(*state, &greedy);
    assert_int_equal(large.registers, 256);
    assert_in_range(large.spill_bytes, 0, small.spill_bytes - 1);
    assert_int_equal(large.local_bytes, 0);
}

static void machine_code_shows_local_memory(void **state) {
    struct backend_build build = reverse;
    build.defines = "-DLOCAL=1024";
    assert_int_equal(resources_of(*state, &build).local_bytes, 4096);
}

static void a_card_that_ocloc_does_not_know_goes_to_clang(void **state) {
    json_t *known = backend->toolchain(((struct bench *)*state)->device);
    struct backend_target target = {.pci_id = "8086:abcd", .cache = scratch, .compile_only = true};
    struct backend_device *device = backend->open(&target, &fault);
    assert_works(device);
    json_t *unknown = backend->toolchain(device);
    assert_non_null(json_get_string(known, "ocloc", NULL));
    assert_contains(json_get_string(unknown, "clang", ""), "clang version");
    json_decref(known);
    json_decref(unknown);
    backend->close(device);
}

int main(int argc, char **argv) {
    const struct CMUnitTest on_driver[] = {
        cmocka_unit_test(launches_run_in_order_on_a_view),
        cmocka_unit_test(a_launch_lasts_no_longer_than_the_wait_for_it),
        cmocka_unit_test(ticks_become_microseconds),
        cmocka_unit_test(what_cannot_launch_is_dropped),
        cmocka_unit_test(a_damaged_module_never_reaches_the_driver),
        cmocka_unit_test(a_bad_source_gives_the_compilers_words),
        cmocka_unit_test(another_card_is_refused),
        cmocka_unit_test(a_hang_and_a_lost_card_are_fatal),
    };
    const struct CMUnitTest with_ocloc[] = {
        cmocka_unit_test(machine_code_shows_spills),
        cmocka_unit_test(machine_code_shows_local_memory),
        cmocka_unit_test(a_bad_source_gives_the_compilers_words),
        cmocka_unit_test(a_card_that_ocloc_does_not_know_goes_to_clang),
    };
    if (argc != 3)
        return 2;
    scratch = argv[1];
    if (text_equal(argv[2], "ocloc"))
        return cmocka_run_group_tests(with_ocloc, open_b70_compiler, close_bench);
    return cmocka_run_group_tests(on_driver, open_card, close_bench);
}
