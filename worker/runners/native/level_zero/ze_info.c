#include "worker/runners/native/level_zero/ze_info.h"

#include "common/base/text.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static bool inside(uint64_t offset, uint64_t size, uint64_t length) {
    return offset <= length && size <= length - offset;
}

static bool read_section(const char *binary, size_t length, const Elf64_Ehdr *header, size_t index,
                         Elf64_Shdr *section) {
    if (index >= header->e_shnum ||
        !inside(header->e_shoff, header->e_shnum * sizeof *section, length))
        return false;
    memcpy(section, binary + header->e_shoff + index * sizeof *section, sizeof *section);
    return inside(section->sh_offset, section->sh_size, length);
}

/* The caller frees. */
static char *copy_info_section(const char *binary, size_t length) {
    static const char wanted[] = ".ze_info";
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    if (length < sizeof header || memcmp(binary, ELFMAG, SELFMAG) != 0)
        return NULL;
    memcpy(&header, binary, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !read_section(binary, length, &header, header.e_shstrndx, &names))
        return NULL;
    for (size_t i = 0; i < header.e_shnum; i++)
        if (read_section(binary, length, &header, i, &section) &&
            inside(section.sh_name, sizeof wanted, names.sh_size) &&
            memcmp(binary + names.sh_offset + section.sh_name, wanted, sizeof wanted) == 0)
            return strndup(binary + section.sh_offset, section.sh_size);
    return NULL;
}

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
    char *info = copy_info_section(binary, length), *rest = NULL;
    if (!info)
        return false;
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
