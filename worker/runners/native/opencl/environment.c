#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/opencl/opencl.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Longer than a process needs between creating its folder and locking it. */
    ORPHAN_SECONDS = 60
};

static const char *const nvidia_library = "libnvidia-opencl.so.1";

static void preload(const char *folder, const char *pattern) {
    char *path = xasprintf("%s/%s", folder, pattern);
    glob_t found = {0};
    if (glob(path, 0, NULL, &found) == 0)
        dlopen(found.gl_pathv[0], RTLD_LAZY);
    globfree(&found);
    free(path);
}

/* The driver opens its helpers by name, which works from an unlisted folder once they are loaded.
 */
static char *load_nvidia_from(const char *folder) {
    char *path = xasprintf("%s/%s", folder, nvidia_library);
    if (file_exists(path)) {
        preload(folder, "libcuda.so.1");
        preload(folder, "libnvidia-nvvm.so.*");
        preload(folder, "libnvidia-ptxjitcompiler.so.*");
        if (dlopen(path, RTLD_LAZY))
            return path;
    }
    free(path);
    return NULL;
}

static char *find_nvidia(void) {
    if (dlopen(nvidia_library, RTLD_LAZY))
        return xstrdup(nvidia_library);
    char *path = NULL;
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY);
    Dl_info info;
    if (cuda && dladdr(dlsym(cuda, "cuInit"), &info)) {
        char *file = xstrdup(info.dli_fname);
        path = load_nvidia_from(dirname(file));
        free(file);
    }
    path = path ? path : load_nvidia_from("/usr/local/nvidia/lib64");
    return path ? path : load_nvidia_from("/usr/local/nvidia/lib");
}

/* Containers get NVIDIA's library without its ICD file. ocl-icd takes a library in the first
 * variable, and the Khronos loader in the second. */
static void prepare_nvidia(const char *cache) {
    char *library = find_nvidia();
    if (library) {
        setenv("OCL_ICD_VENDORS", library, 1);
        setenv("OCL_ICD_FILENAMES", library, 1);
    }
    free(library);
    /* Binaries are PTX. A shared cache lets a load reuse the compile pool's machine code. */
    char *folder = xasprintf("%s/nvidia", cache);
    setenv("CUDA_CACHE_PATH", folder, 0);
    free(folder);
}

static void remove_orphans(const char *parent) {
    DIR *folder = opendir(parent);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!text_starts_with(entry->d_name, "pocl-"))
            continue;
        char *path = xasprintf("%s/%s", parent, entry->d_name);
        int lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct stat status;
        if (lock >= 0 && fstat(lock, &status) == 0 &&
            time(NULL) - status.st_mtime > ORPHAN_SECONDS && flock(lock, LOCK_EX | LOCK_NB) == 0)
            folder_remove(path);
        if (lock >= 0)
            close(lock);
        free(path);
    }
    if (folder)
        closedir(folder);
}

static bool prepare_pocl(struct opencl_device *device, const char *cache, struct fault *fault) {
    /* Otherwise PoCL generates code again at the first launch, in the measuring process. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    /* Its handler would hide a division by zero, in the runner too. */
    setenv("POCL_SIGFPE_HANDLER", "0", 1);
    remove_orphans(cache);
    char *folder = xasprintf("%s/pocl-XXXXXX", cache);
    if (!mkdtemp(folder)) {
        free(folder);
        return fault_set(fault, TRIAL_UNSUPPORTED, "cannot write in %s: %m", cache);
    }
    device->private_folder = folder;
    device->private_lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(device->private_lock, LOCK_SH);
    setenv("POCL_CACHE_DIR", folder, 1);
    return true;
}

bool opencl_prepare(struct opencl_device *device, const struct backend_target *target,
                    struct fault *fault) {
    if (text_equal(target->backend, "cuda"))
        prepare_nvidia(target->cache);
    return prepare_pocl(device, target->cache, fault);
}

void opencl_clean_up(struct opencl_device *device) {
    if (!device->private_folder)
        return;
    folder_remove(device->private_folder);
    close(device->private_lock);
    free(device->private_folder);
}
