/* e4m3_checks FOLDER BACKEND UUID: every E4M3 code, on the host and on the device. */
#include "tests/native/rig.h"
#include "tests/unit.h"

#include <math.h>

enum {
    CODES = 256,
    SIGN = 0x80,
    LARGEST = 0x7e,
    /* For each code: its value, then just below, at and just above the way to the next. */
    PROBES = 4 * CODES,
};

static char **arguments;

/* As the OCP 8-bit floating point specification defines it. */
static float defined_value(unsigned code) {
    int exponent = (int)(code >> 3 & 15);
    float fraction = (float)(code & 7) / 8;
    float magnitude = (code & ~SIGN) > LARGEST ? NAN
                      : exponent == 0          ? fraction / 64
                                               : ldexpf(1 + fraction, exponent - 7);
    return code & SIGN ? -magnitude : magnitude;
}

static void make_probes(float values[PROBES], uint8_t codes[PROBES]) {
    for (unsigned code = 0; code < CODES; code++, values += 4, codes += 4) {
        bool last = (code & ~SIGN) >= LARGEST;
        float value = defined_value(code);
        float middle = last ? 1000 * value : (value + defined_value(code + 1)) / 2;
        unsigned next = last ? code : code + 1;
        memcpy(values,
               (float[]){value, nextafterf(middle, 0), middle, nextafterf(middle, 2 * middle)},
               4 * sizeof *values);
        memcpy(codes, (uint8_t[]){code, code, code % 2 ? next : code, next}, 4);
    }
}

static void assert_decoded(const float values[CODES]) {
    for (unsigned code = 0; code < CODES; code++) {
        float wanted = defined_value(code);
        bool same = values[code] == wanted && !signbit(values[code]) == !signbit(wanted);
        if (isnan(wanted) ? !isnan(values[code]) : !same)
            fail_msg("0x%02x is %a, not %a", code, values[code], wanted);
    }
    assert_true(values[0x80] == 0 && signbit(values[0x80]));
    assert_true(isnan(values[0x7f]) && isnan(values[0xff]));
    assert_true(values[0x01] == 0x1p-9F && values[0x38] == 1 && values[0xfe] == -448);
}

/* Arithmetic need not keep the sign of a NaN. */
static void assert_encoded(const uint8_t found[PROBES]) {
    float values[PROBES];
    uint8_t wanted[PROBES];
    make_probes(values, wanted);
    for (size_t i = 0; i < PROBES; i++) {
        if ((found[i] ^ wanted[i]) & (isnan(values[i]) ? ~SIGN : ~0))
            fail_msg("%a became 0x%02x, not 0x%02x", values[i], found[i], wanted[i]);
    }
}

static void the_host_converts_every_code(void **state) {
    (void)state;
    uint8_t codes[PROBES];
    float values[PROBES];
    for (unsigned code = 0; code < CODES; code++)
        codes[code] = code;
    format_decode(FORMAT_E4M3, codes, 0, CODES, values);
    assert_decoded(values);

    make_probes(values, (uint8_t[PROBES]){0});
    for (size_t i = 0; i < PROBES; i++)
        format_encode(FORMAT_E4M3, values[i], codes, i);
    assert_encoded(codes);
}

static void the_device_converts_every_code(void **state) {
    (void)state;
    struct rig rig;
    rig_open(&rig, SOURCE_DIR "/tests/native/kernels/e4m3", arguments);
    struct cell *cell = rig_cell(&rig, NULL, PROBES, 0);
    for (size_t i = 0; i < PROBES; i++)
        ((uint8_t *)cell_tensor(cell, "codes")->host)[i] = (uint8_t)i;
    make_probes(cell_tensor(cell, "values")->host, (uint8_t[PROBES]){0});

    struct backend_queue *queue = rig.session.queue;
    struct call *call = rig_call(&rig, cell);
    rig_require(cell_audit(cell, queue, SIZE_MAX, &(struct cell_damage){0}, &rig_fault) &&
                call_submit(call, cell, queue, &rig_fault) &&
                cell_download(cell, queue, &rig_fault));
    assert_decoded(cell_tensor(cell, "singly")->host);
    assert_decoded(cell_tensor(cell, "by_eight")->host);
    assert_encoded(cell_tensor(cell, "encoded")->host);
    rig_call_free(&rig, call);
    rig_close(&rig);
}

int main(int argc, char **argv) {
    arguments = argv + 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_converts_every_code),
        cmocka_unit_test(the_device_converts_every_code),
    };
    return argc == 4 ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
}
