#include "worker/compile/program.h"

#include "common/base/elf.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_CODE_BYTES = 256 << 20,
    DIGITS = 16,
};

static char *record_path(const char *folder) {
    return xasprintf("%s/tunefleet-program", folder);
}

/* Compilers also keep their input and their options in the file, which shifts its tables. */
static bool is_executed(const char *section) {
    return !strstr(section, "debug") && !text_starts_with(section, ".note") &&
           !text_starts_with(section, ".misc") &&
           !text_is_choice(section, ".spv|.symtab|.strtab|.shstrtab");
}

static void add_code(struct text *all, const struct text *file) {
    struct elf_section section;
    size_t count = 0;
    for (; elf_section(file->data, file->length, count, &section); count++)
        if (is_executed(section.name))
            text_add(all, section.bytes, section.length);
    if (!count)
        text_add(all, file->data, file->length);
}

void program_record(const char *folder, const json_t *answer) {
    const char *name = json_get_string(answer, "code", NULL);
    if (!name)
        return;
    struct error ignored;
    struct text file = {0}, all = {0};
    char *path = xasprintf("%s/%s", folder, name), *record = record_path(folder);
    char hash[HASH_TEXT_SIZE];
    json_t *settings = json_pack("[O?]", json_object_get(answer, "settings"));
    hash_json(settings, hash);
    text_add(&all, hash, strlen(hash));
    if (file_read(path, MAX_CODE_BYTES, &file, &ignored) && file.length) {
        add_code(&all, &file);
        hash_bytes(all.data, all.length, hash);
        /* Without it the binary is only timed apart from its twins. */
        json_t *digits = json_stringn(hash, DIGITS);
        json_dump_file(digits, record, JSON_ENCODE_ANY);
        json_decref(digits);
    }
    json_decref(settings);
    text_free(&file);
    text_free(&all);
    free(path);
    free(record);
}

uint64_t program_of(const char *folder) {
    char *path = record_path(folder);
    json_t *digits = json_load_file(path, JSON_DECODE_ANY, NULL);
    uint64_t program = json_is_string(digits) ? strtoull(json_string_value(digits), NULL, 16) : 0;
    json_decref(digits);
    free(path);
    return program;
}
