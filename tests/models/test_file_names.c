#include "tests/unit.h"

#include "common/base/card.h"
#include "common/base/memory.h"
#include "engine/layout.h"

#include <stdlib.h>

static char *name_for(const char *rule, const char *fields, const char *device,
                      struct error *error) {
    json_t *problem = json_loads(fields, 0, NULL);
    char *name = layout_file_name(layout_find(rule), "mine", problem, device, error);
    json_decref(problem);
    return name;
}

static void names_are_those_that_vllm_looks_for(void **state) {
    (void)state;
    static const char dense[] = "{\"N\":576,\"K\":2048,\"block_n\":128,\"block_k\":128}";
    static const struct {
        const char *rule, *problem, *device, *name;
    } cases[] = {
        {"vllm-dense", dense, "Intel(R) Graphics [0xe223]",
         "N=576,K=2048,device_name=Intel(R)_Graphics_[0xe223],dtype=fp8_w8a8,"
         "block_shape=[128,128].json"},
        {"vllm-dense", dense, "NVIDIA H200 NVL",
         "N=576,K=2048,device_name=NVIDIA_H200_NVL,dtype=fp8_w8a8,block_shape=[128,128].json"},
        {"vllm-moe", "{\"E\":8,\"N\":64}", "NVIDIA H200 NVL",
         "E=8,N=64,device_name=NVIDIA_H200.json"},
        {"vllm-moe", "{\"E\":8,\"N\":64,\"quant\":\"fp8-tensor\"}", "GH200",
         "E=8,N=64,device_name=GH200,dtype=fp8_w8a8.json"},
        /* A tuner once halved N for int4, and the server never found the file. */
        {"vllm-moe", "{\"E\":384,\"N\":256,\"quant\":\"w4a16\",\"group_size\":32}", "A",
         "E=384,N=256,device_name=A,dtype=int4_w4a16.json"},
        {"tunefleet", "{\"mode\":\"a/b\",\"N\":4}", "cpu",
         "kernel=mine,N=4,mode=a%2Fb,device_name=cpu.json"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        char *name = name_for(cases[i].rule, cases[i].problem, cases[i].device, &error);
        assert_non_null(name);
        assert_string_equal(name, cases[i].name);
        free(name);
    }
}

/* The slash in "MI50/MI60" was once taken as a directory. */
static void a_device_name_cannot_lead_out_of_a_folder(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"AMD Instinct MI50/MI60", "E=8,N=64,device_name=AMD_Instinct_MI50_MI60.json"},
        {"/../../etc/x", "E=8,N=64,device_name=_.._.._etc_x.json"},
        {"a \t/\nb", "E=8,N=64,device_name=a_b.json"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        char *name = name_for("vllm-moe", "{\"E\":8,\"N\":64}", cases[i][0], &error);
        assert_non_null(name);
        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

static void unusable_device_names_are_refused(void **state) {
    (void)state;
    char *overlong = xasprintf("%0*d", CARD_MAX_NAME + 1, 0);
    const char *const cases[][2] = {{" / ", "is empty"},
                                    {"a,dtype=b", "has a comma"},
                                    {"a\x1b[0m", "control character"},
                                    {"a\xff", "not UTF-8"},
                                    {overlong, "longer than 128"}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_false(card_check_name(cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
    free(overlong);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_those_that_vllm_looks_for),
        cmocka_unit_test(a_device_name_cannot_lead_out_of_a_folder),
        cmocka_unit_test(unusable_device_names_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
