#include "common/base/elf.h"

#include <elf.h>
#include <stdint.h>
#include <string.h>

static bool inside(uint64_t offset, uint64_t size, uint64_t length) {
    return offset <= length && size <= length - offset;
}

static bool read_entry(const char *file, size_t length, const Elf64_Ehdr *header, size_t index,
                       Elf64_Shdr *entry) {
    if (index >= header->e_shnum ||
        !inside(header->e_shoff, header->e_shnum * sizeof *entry, length))
        return false;
    memcpy(entry, file + header->e_shoff + index * sizeof *entry, sizeof *entry);
    if (entry->sh_type == SHT_NOBITS)
        entry->sh_offset = entry->sh_size = 0;
    return inside(entry->sh_offset, entry->sh_size, length);
}

bool elf_section(const void *file, size_t length, size_t index, struct elf_section *section) {
    const char *bytes = file;
    Elf64_Ehdr header;
    Elf64_Shdr names, entry;
    if (length < sizeof header || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    memcpy(&header, bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !read_entry(bytes, length, &header, header.e_shstrndx, &names) ||
        !read_entry(bytes, length, &header, index, &entry) || entry.sh_name >= names.sh_size)
        return false;
    *section = (struct elf_section){bytes + names.sh_offset + entry.sh_name,
                                    bytes + entry.sh_offset, entry.sh_size};
    return memchr(section->name, '\0', names.sh_size - entry.sh_name) != NULL;
}

bool elf_find_section(const void *file, size_t length, const char *name,
                      struct elf_section *section) {
    for (size_t i = 0; elf_section(file, length, i, section); i++)
        if (strcmp(section->name, name) == 0)
            return true;
    return false;
}
