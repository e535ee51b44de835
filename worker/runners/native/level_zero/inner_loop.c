#include "worker/runners/native/level_zero/inner_loop.h"

#include "common/base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPCODE_MASK = 0x7f,
    JUMP = 0x20,
    WHILE = 0x27,
    GOTO = 0x2e,
    DPAS = 0x59,
    /* A compacted instruction has two words, and any other four. */
    COMPACTED = 1 << 29,
};

struct inner_loop inner_loop_find(const void *code, size_t length) {
    /* What precedes each pair of words. */
    struct inner_loop *before = xcalloc(length / 8 + 1, sizeof *before), seen = {0}, best = {0};
    size_t claimed = 0; /* DPAS up to the end of the last loop that had any */
    for (size_t at = 0; at + 16 <= length;) {
        int32_t words[4];
        memcpy(words, (const char *)code + at, sizeof words);
        int opcode = words[0] & OPCODE_MASK;
        before[at / 8] = seen;
        seen.instructions++;
        seen.dpas += opcode == DPAS;
        bool compacted = words[0] & COMPACTED;
        /* A goto that closes a loop has its target in the word before the others'. */
        int64_t distance = opcode == GOTO ? words[2] : words[3];
        if (!compacted && (opcode == JUMP || opcode == WHILE || opcode == GOTO) && distance < 0 &&
            (uint64_t)-distance <= at) {
            struct inner_loop start = before[(at + distance) / 8];
            struct inner_loop loop = {seen.instructions - start.instructions,
                                      seen.dpas - start.dpas};
            if (start.dpas >= claimed && loop.dpas > best.dpas)
                best = loop;
            claimed = loop.dpas ? seen.dpas : claimed;
        }
        at += compacted ? 8 : 16;
    }
    free(before);
    return best;
}
