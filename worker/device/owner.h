/* Whose process a driver says is on a card. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum process_owner {
    OWNER_UNKNOWN, /* it has ended, or the number belongs to another PID namespace */
    OWNER_US,      /* this process, a descendant, or another worker, which only watches cards */
    OWNER_STRANGER,
};

enum process_owner owner_of(pid_t pid);
/* Whether a process number that a kernel driver reports can be that of this local process. Inside
 * a container it is the host's number, so the process must at least have `library` mapped. */
bool owner_is_plausible(pid_t pid, const char *library);
/* Whether this process may look at the open files of every other. */
bool owner_sees_everyone(void);
