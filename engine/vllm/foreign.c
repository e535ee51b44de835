#include "engine/vllm/foreign.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <fnmatch.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

const char *foreign_name_owner(const char *name) {
    if (fnmatch("lora_*,device=*.json", name, 0) == 0)
        return "this is the name of one of SGLang's LoRA files, which vLLM never looks for";
    if (fnmatch("*=*,device_name=*.json", name, 0) == 0)
        return "vLLM 0.35 never looks for a name with these fields, though a fork of it may";
    return NULL;
}

bool foreign_report_table(struct config_file *file, const char *path) {
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    if (fnmatch("*/kernels/helion/configs/*.json", whole, 0) != 0)
        return false;
    config_file_report(file, SEVERITY_WARNING, "other-kernel", -1,
                       "the file is for a Helion kernel, so its entries were not checked");
    return true;
}

/* SGLang keeps a folder of MoE files for each Triton version, under names that vLLM has too. */
static bool in_versioned_folder(const char *path) {
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(whole), *last = g_path_get_basename(folder);
    return fnmatch("triton_[0-9]*_[0-9]*", last, 0) == 0;
}

char *foreign_describe(const struct config_file *file, const char *path) {
    const char *sign = file->foreign_sign;
    bool versioned = in_versioned_folder(path);
    if (!file->problem || !(versioned || sign))
        return NULL;
    struct text sentence = {0};
    text_printf(&sentence, "the file looks like SGLang's (%s%s%s), whose kernel is not vLLM's",
                versioned ? "a triton_X folder" : "", versioned && sign ? ", " : "",
                sign ? sign : "");
    int64_t n = json_get_int(file->problem, "N", 0);
    if (text_equal(json_get_string(file->problem, "quant", NULL), "w4a16"))
        text_printf(&sentence,
                    ". SGLang's N=%" PRId64 " is vLLM's N=%" PRId64 " for int4, so such a file "
                    "must be renamed first",
                    n, 2 * n);
    return text_take(&sentence);
}

void foreign_check_folder(struct config_file *file, const char *path) {
    char *sentence = in_versioned_folder(path) ? foreign_describe(file, path) : NULL;
    if (sentence)
        config_file_report(file, SEVERITY_WARNING, "sglang-file", -1, "%s", sentence);
    free(sentence);
}
