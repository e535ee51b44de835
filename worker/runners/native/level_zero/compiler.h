/* Turns OpenCL C into a Level Zero module, without touching a card. */
#pragma once

#include "common/base/text.h"
#include "worker/runners/native/backend.h"

struct ze_compiler;

/* ocloc where it can build for that PCI id, else clang and llvm-spirv. `scratch` is a folder in
 * which a trial build may be made. */
struct ze_compiler *ze_compiler_find(const char *pci_id, const char *scratch, struct fault *fault);
void ze_compiler_free(struct ze_compiler *compiler);
/* Why an ocloc in PATH was passed over, or NULL. */
const char *ze_compiler_warning(const struct ze_compiler *compiler);
/* The name of the file that a build leaves its code in. */
const char *ze_compiler_output(const struct ze_compiler *compiler);

/* Adds the versions of its programs, and the variables that change their output. */
void ze_compiler_describe(const struct ze_compiler *compiler, json_t *toolchain);
MUST_CHECK bool ze_compiler_build(const struct ze_compiler *compiler,
                                  const struct backend_build *build, const char *folder,
                                  struct fault *fault);

/* The option that asks Intel's compiler for that many registers a thread; "" for 0. */
const char *ze_register_option(int registers);

/* Reads what `ze_compiler_build` left: machine code if `*native`, else SPIR-V. The caller frees
 * `module`, also on failure. */
MUST_CHECK bool ze_module_read(const char *folder, struct text *module, bool *native,
                               struct fault *fault);
