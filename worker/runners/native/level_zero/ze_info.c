#include "worker/runners/native/level_zero/ze_info.h"

#include "common/base/elf.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

/* The value of a line that reads "key: value", without quotes, else NULL. */
static char *value_of(char *line, const char *key) {
    line += strspn(line, " ");
    if (!text_starts_with(line, key) || line[strlen(key)] != ':')
        return NULL;
    char *value = line + strlen(key) + 1;
    value += strspn(value, " '");
    value[strcspn(value, "' ")] = '\0';
    return value;
}

static void read_number(char *line, const char *key, int64_t *number) {
    const char *value = value_of(line, key);
    if (value && !text_to_int(value, number))
        *number = -1;
}

/* The section is YAML as LLVM writes it: a key a line, and none for a size of 0. */
bool ze_info_read(const void *binary, size_t length, const char *entry,
                  struct backend_program *program) {
    struct elf_section section;
    if (!elf_find_section(binary, length, ".ze_info", &section))
        return false;
    char *info = strndup(section.bytes, section.length), *rest = NULL;
    bool in_kernels = false, in_entry = false, found = false;
    for (char *line = strtok_r(info, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (*line != ' ') {
            in_kernels = text_starts_with(line, "kernels:");
            in_entry = false;
        } else if (in_kernels && text_starts_with(line, "  - ")) {
            in_entry = text_equal(value_of(line + strlen("  - "), "name"), entry);
            if (in_entry) {
                found = true;
                program->registers = -1;
                program->spill_bytes = program->local_bytes = 0;
            }
        } else if (in_entry) {
            read_number(line, "grf_count", &program->registers);
            read_number(line, "spill_size", &program->spill_bytes);
            read_number(line, "slm_size", &program->local_bytes);
        }
    }
    free(info);
    return found;
}
