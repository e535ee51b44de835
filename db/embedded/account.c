#include "db/embedded/account.h"

#include <errno.h>
#include <fts.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool account_choose(const char *data_folder, struct account *account, struct error *error) {
    *account = (struct account){geteuid(), getegid()};
    if (account->uid != 0)
        return true;
    struct stat status;
    if (stat(data_folder, &status) == 0 && status.st_uid != 0) {
        *account = (struct account){status.st_uid, status.st_gid};
        return true;
    }
    const struct passwd *user = getpwnam("tunefleet");
    if (!user || user->pw_uid == 0)
        user = getpwnam("nobody");
    if (!user)
        return error_set(error, ERROR_FAILED,
                         "PostgreSQL does not run as root, and there is no user \"tunefleet\" or "
                         "\"nobody\": add one (useradd --system tunefleet), or use --db");
    *account = (struct account){user->pw_uid, user->pw_gid};
    return true;
}

bool account_become(const struct account *account) {
    return account->uid == geteuid() ||
           (setgroups(0, NULL) == 0 && setgid(account->gid) == 0 && setuid(account->uid) == 0);
}

bool account_reaches(const struct account *account, const char *path) {
    if (account->uid == geteuid())
        return access(path, X_OK) == 0;
    pid_t child = fork();
    if (child == 0)
        _exit(account_become(account) && access(path, X_OK) == 0 ? 0 : 1);
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

/* The top folder changes last, so the next command sees that an interrupted change is unfinished.
 */
static bool change_owner(const struct account *account, const char *path) {
    char *roots[] = {(char *)path, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool ok = walk != NULL;
    for (const FTSENT *entry; ok && (entry = fts_read(walk));)
        ok = entry->fts_info == FTS_D || lchown(entry->fts_path, account->uid, account->gid) == 0;
    int cause = errno;
    if (walk)
        fts_close(walk);
    errno = cause;
    return ok;
}

bool account_give_folder(const struct account *account, const char *path, struct error *error) {
    struct stat status;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || stat(path, &status) != 0)
        return error_errno(error, ERROR_INPUT, "cannot create %s", path);
    if ((status.st_uid != account->uid && !change_owner(account, path)) || chmod(path, 0700) != 0)
        return error_errno(error, ERROR_INPUT,
                           "PostgreSQL runs as user %d, who must own %s (choose another --state, "
                           "or use --db)",
                           (int)account->uid, path);
    return true;
}
