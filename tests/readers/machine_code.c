/* What compilers hand over: an ELF file, its kernel information and its instructions. */
#include "common/base/elf.h"
#include "common/base/memory.h"
#include "tests/readers/fuzz.h"
#include "worker/runners/native/level_zero/inner_loop.h"
#include "worker/runners/native/level_zero/ze_info.h"

#include <assert.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

bool fuzz_machine_code(struct rng *rng) {
    struct file {
        Elf64_Ehdr header;
        Elf64_Shdr sections[2];
        char names[16], info[64];
    } seed = {{ELFMAG "\2", .e_shoff = offsetof(struct file, sections), .e_shnum = 2},
              {{.sh_offset = offsetof(struct file, names), .sh_size = sizeof seed.names},
               {1, .sh_offset = offsetof(struct file, info), .sh_size = sizeof seed.info}},
              "\0.ze_info",
              "kernels:\n  - name: k\n    grf_count: 128\n    spill_size: 64\n"};
    size_t length = rng_below(rng, 4) ? sizeof seed : 1 + rng_below(rng, sizeof seed);
    char *file = memcpy(xcalloc(length, 1), &seed, length);
    for (size_t changes = rng_below(rng, 6); changes > 0; changes--)
        file[rng_below(rng, length)] = (char)rng_next(rng);

    struct elf_section section;
    for (size_t i = 0; elf_section(file, length, i, &section); i++)
        assert(section.bytes >= file && section.bytes + section.length <= file + length);
    struct inner_loop loop = inner_loop_find(file, length);
    assert(loop.dpas <= loop.instructions && loop.instructions <= length / 8);
    bool taken = ze_info_read(file, length, "k", &(struct backend_program){0});
    free(file);
    return taken;
}
