/* The sections of a 64-bit ELF file in memory, which is how GPU compilers hand over their code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Both point into the file. */
struct elf_section {
    const char *name;
    const char *bytes;
    size_t length;
};

/* False past the last section, and for a file that is no ELF or is damaged there. */
bool elf_section(const void *file, size_t length, size_t index, struct elf_section *section);

/* The first section of that name. */
bool elf_find_section(const void *file, size_t length, const char *name,
                      struct elf_section *section);
