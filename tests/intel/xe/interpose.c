/* The calls of the C library that lead a process to the cards. */
#undef _FORTIFY_SOURCE
#include "tests/intel/xe/xe.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool starts(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The path under XE_ROOT, if the part of it before any wildcard exists there. */
static const char *overlaid(const char *path) {
    static _Thread_local char whole[PATH_MAX];
    if (!getenv("XE_ROOT") || !(starts(path, "/sys/") || starts(path, "/dev/dri")))
        return path;
    char fixed[PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", getenv("XE_ROOT"), path);
    snprintf(fixed, sizeof fixed, "%.*s", (int)strcspn(whole, "*"), whole);
    return NEXT(access)(fixed, F_OK) == 0 ? whole : path;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
int open(const char *path, int flags, ...) {
    static const char node[] = "/dev/dri/by-path/pci-0000:";
    if (starts(path, node))
        return card_open((int)strtol(path + strlen(node), NULL, 16));
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return NEXT(open)(overlaid(path), flags, mode);
}

int close(int file) {
    card_closed(file);
    return NEXT(close)(file);
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (!card_is(file))
        return NEXT(ioctl)(file, request, argument);
    errno = card_control(file, request, argument);
    return errno ? -1 : 0;
}

/* Sysman finds a card's folder by the name of its open node, so it sees only the first card. */
ssize_t readlink(const char *path, char *target, size_t room) {
    ssize_t length = NEXT(readlink)(overlaid(path), target, room);
    static const char own[] = "/memfd:xe-stand-in";
    if (length < (ssize_t)strlen(own) || !starts(target, own))
        return length;
    memset(target, 0, room);
    return snprintf(target, room, "/dev/dri/renderD128");
}

FILE *fopen(const char *path, const char *mode) {
    return NEXT(fopen)(overlaid(path), mode);
}

FILE *fopen64(const char *path, const char *mode) {
    return NEXT(fopen64)(overlaid(path), mode);
}

DIR *opendir(const char *path) {
    return NEXT(opendir)(overlaid(path));
}

int access(const char *path, int mode) {
    return NEXT(access)(overlaid(path), mode);
}

int stat(const char *path, struct stat *status) {
    return NEXT(stat)(overlaid(path), status);
}

int glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found) {
    return NEXT(glob)(overlaid(pattern), flags, failed, found);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
