#include "db/embedded/server.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/sysfs.h"
#include "db/address.h"
#include "db/embedded/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_SOCKET_FOLDER = 64, /* of a socket path's 107 bytes */
    MAX_LOG_BYTES = 1 << 20,
    START_SECONDS = 600, /* recovery after a crash can be long */
    STOP_SECONDS = 120,
    /* A child's descriptors, after the standard three. */
    FD_HOME = 3,
    FD_SERVER_LOCK = 4,
    FD_KEEPER_LOCK = 5,
    FD_COUNT = 6,
};

static const double POLL_SECONDS = 0.004;

/* All that a child needs, made before the fork. */
struct launch {
    char *program;
    char *data;
    char *environment[5];
    int descriptors[FD_COUNT];
};

void server_set_socket_folder(struct server *server, char *socket_folder) {
    free(server->socket_folder);
    free(server->uri);
    server->socket_folder = socket_folder;
    server->uri =
        xasprintf("postgresql://tunefleet@/postgres?host=%s/db&port=5432&hostaddr=", socket_folder);
}

static bool suits_a_socket(const char *path) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    return strlen(path) <= MAX_SOCKET_FOLDER && path[strspn(path, plain)] == '\0';
}

static char *make_socket_folder(const struct server *server, struct error *error) {
    char *path = xasprintf("%s/run", server->home);
    folder_remove(path);
    if (suits_a_socket(path) && account_reaches(&server->account, server->home) &&
        mkdir(path, 0700) == 0)
        return path;
    const char *const places[] = {"/tmp", getenv("TMPDIR"), "/dev/shm"};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        free(path);
        path = places[i] ? xasprintf("%s/tunefleet-XXXXXX", places[i]) : NULL;
        if (path && suits_a_socket(path) && mkdtemp(path))
            return path;
    }
    free(path);
    error_errno(error, ERROR_FAILED, "cannot make a folder for the database's socket in /tmp");
    return NULL;
}

bool server_prepare(struct server *server, const char *data, struct error *error) {
    char *data_folder = xasprintf("%s/%s", server->home, data);
    bool ok = account_choose(data_folder, &server->account, error);
    free(data_folder);
    char *folder = ok ? make_socket_folder(server, error) : NULL;
    if (!folder)
        return false;
    server_set_socket_folder(server, folder);
    if (server->account.uid != geteuid() &&
        (chown(folder, 0, server->account.gid) != 0 || chmod(folder, 0710) != 0))
        return error_errno(error, ERROR_FAILED, "cannot let PostgreSQL's user into %s", folder);
    char *inner = xasprintf("%s/db", folder);
    ok = account_give_folder(&server->account, inner, error) &&
         hold_record(server->home, folder, error);
    free(inner);
    return ok;
}

static char *reachable_program(const struct server *server, const struct programs *programs,
                               const char *name, struct error *error) {
    char *path = xasprintf("%s/%s", programs->folder, name);
    if (account_reaches(&server->account, path))
        return path;
    free(path);
    if (!programs->bundled) {
        error_set(error, ERROR_FAILED, "PostgreSQL runs as user %d, who cannot run %s/%s",
                  (int)server->account.uid, programs->folder, name);
        return NULL;
    }
    /* A bundle unpacked in /root is out of the account's reach, so it runs a copy. */
    char *copy = xasprintf("%s/bundle", server->socket_folder);
    bool ok = folder_exists(copy) || (programs_copy_bundle(copy, error) &&
                                      account_give_folder(&server->account, copy, error));
    path = ok ? xasprintf("%s/" PROGRAMS_IN_BUNDLE "/bin/%s", copy, name) : NULL;
    free(copy);
    return path;
}

static void launch_free(struct launch *launch) {
    free(launch->program);
    free(launch->data);
    for (size_t i = 0; i < ARRAY_LENGTH(launch->environment); i++)
        free(launch->environment[i]);
    for (size_t i = 0; i < FD_COUNT; i++)
        if (launch->descriptors[i] >= 0)
            close(launch->descriptors[i]);
}

static int open_log(const struct server *server) {
    char *path = xasprintf("%s/log", server->home);
    struct stat status;
    bool full = stat(path, &status) == 0 && status.st_size > MAX_LOG_BYTES;
    int log = open(
        path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | (full ? O_TRUNC : 0), 0600);
    free(path);
    return log;
}

/* `launch_free` follows, also on failure. */
static bool launch_prepare(struct launch *launch, const struct server *server,
                           const struct programs *programs, const char *name, const char *data,
                           struct error *error) {
    const char *libraries = programs->bundled ? NULL : getenv("LD_LIBRARY_PATH");
    *launch = (struct launch){
        .environment = {xstrdup("PATH=/usr/bin:/bin"), xstrdup("LC_ALL=C"), xstrdup("TZ=GMT"),
                        libraries ? xasprintf("LD_LIBRARY_PATH=%s", libraries) : NULL},
        .descriptors = {open("/dev/null", O_RDONLY | O_CLOEXEC), open_log(server), open_log(server),
                        open(server->home, O_PATH | O_CLOEXEC), hold_open(server->home, error),
                        hold_open(server->home, error)},
        .data = xasprintf("%s/%s", server->home, data),
    };
    for (size_t i = 0; i < FD_COUNT; i++)
        if (launch->descriptors[i] < 0)
            return error_errno(error, ERROR_FAILED, "cannot open the files in %s", server->home);
    if (!hold_lock(launch->descriptors[FD_SERVER_LOCK], LOCK_SERVER, F_RDLCK, false))
        return error_errno(error, ERROR_FAILED, "cannot lock %s/locks", server->home);
    if (!account_give_folder(&server->account, launch->data, error))
        return false;
    /* Through an open descriptor, the account reaches the folder even if it may not enter the
     * parents. That path also avoids characters which initdb's shell commands do not quote. */
    if (!account_reaches(&server->account, launch->data) || strpbrk(launch->data, "\"$`\\\n\r")) {
        free(launch->data);
        launch->data = xasprintf("/proc/self/fd/%d/%s", FD_HOME, data);
    }
    launch->program = reachable_program(server, programs, name, error);
    return launch->program != NULL;
}

/* In a child: leaves it the launch's descriptors alone, and default signal handling. */
static void launch_enter(const struct launch *launch) {
    int spare[FD_COUNT];
    for (int i = 0; i < FD_COUNT; i++)
        spare[i] = fcntl(launch->descriptors[i], F_DUPFD, FD_COUNT);
    for (int i = 0; i < FD_COUNT; i++)
        dup2(spare[i], i);
    closefrom(FD_COUNT);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || chdir("/") != 0)
        _exit(127);
}

_Noreturn static void launch_exec(const struct launch *launch, const struct server *server,
                                  const char *const *argv) {
    close(FD_KEEPER_LOCK);
    if (account_become(&server->account))
        execve(argv[0], (char *const *)argv, launch->environment);
    dprintf(STDERR_FILENO, "cannot run %s as user %d: %m\n", argv[0], (int)server->account.uid);
    _exit(127);
}

static bool child_succeeds(pid_t child) {
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

static bool fail_with_log(const struct server *server, const char *what, struct error *error) {
    char *path = xasprintf("%s/log", server->home);
    char end[800] = "";
    FILE *log = fopen(path, "re");
    if (log) {
        bool cut = fseek(log, -(long)(sizeof end - 1), SEEK_END) == 0;
        if (!cut || fgets(end, sizeof end, log))
            end[fread(end, 1, sizeof end - 1, log)] = '\0';
        fclose(log);
    }
    error_set(error, ERROR_FAILED, "%s. %s ends:\n%s", what, path, end);
    free(path);
    return false;
}

bool server_create(struct server *server, const struct programs *programs, const char *data,
                   struct error *error) {
    char *folder = xasprintf("%s/%s", server->home, data);
    folder_remove(folder);
    free(folder);
    struct launch launch;
    bool ok = launch_prepare(&launch, server, programs, "initdb", data, error);
    if (ok) {
        /* Trust is enough: the socket's folder is private, and there is no port. */
        const char *argv[] = {
            launch.program,         "--pgdata",        launch.data, "--no-locale", "--auth=trust",
            "--username=tunefleet", "--encoding=UTF8", NULL};
        pid_t child = fork();
        if (child == 0) {
            launch_enter(&launch);
            launch_exec(&launch, server, argv);
        }
        ok = child_succeeds(child) ||
             fail_with_log(server, "PostgreSQL could not create its database", error);
    }
    launch_free(&launch);
    return ok;
}

/* The first line of postmaster.pid, or 0. */
static pid_t recorded_pid(const char *pid_file) {
    char *content = sysfs_read("%s", pid_file);
    pid_t pid = content ? (pid_t)strtol(content, NULL, 10) : 0;
    free(content);
    return pid;
}

static bool is_live_postgres(pid_t pid) {
    char *line = sysfs_read("/proc/%d/stat", (int)pid);
    bool live = line && (strstr(line, " (postgres) ") || strstr(line, " (postmaster) ")) &&
                !strstr(line, ") Z ");
    free(line);
    return live;
}

static void end_quietly(int number) {
    (void)number;
    _exit(0);
}

/* The server's parent, in a session of its own. It ends with the server, and stops the server when
 * every holder has died without doing so. */
_Noreturn static void keep(const struct launch *launch, const struct server *server,
                           const char *const *argv) {
    launch_enter(launch);
    prctl(PR_SET_NAME, "postgres-keeper");
    signal(SIGCHLD, end_quietly);
    pid_t postgres = fork();
    if (postgres == 0)
        launch_exec(launch, server, argv);
    /* This process still shows the command's arguments, so a kill by name would reach it too. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (postgres < 0 || !hold_lock(FD_KEEPER_LOCK, LOCK_HOLDERS, F_WRLCK, true))
        _exit(1);
    signal(SIGCHLD, SIG_DFL);
    kill(postgres, SIGINT);
    waitpid(postgres, NULL, 0);
    /* First, or the next command could find the lock without its record and blame another host. */
    close(FD_SERVER_LOCK);
    hold_clear(server->home, server->socket_folder);
    _exit(0);
}

bool server_start(struct server *server, const struct programs *programs, const char *data,
                  struct error *error) {
    /* After a crash the number may be another program's, which PostgreSQL takes for a server. */
    char *pid_file = xasprintf("%s/%s/postmaster.pid", server->home, data);
    if (!is_live_postgres(recorded_pid(pid_file)))
        unlink(pid_file);
    free(pid_file);

    struct launch launch;
    bool ok = launch_prepare(&launch, server, programs, "postgres", data, error);
    if (ok) {
        char *sockets = xasprintf("%s/db", server->socket_folder);
        /* Parallel queries need more of /dev/shm than a container has. */
        const char *argv[] = {launch.program,
                              "-D",
                              launch.data,
                              "-k",
                              sockets,
                              "--port=5432",
                              "--listen_addresses=",
                              "--jit=off",
                              "--max_parallel_workers_per_gather=0",
                              NULL};
        pid_t child = fork();
        if (child == 0) {
            pid_t keeper = fork();
            if (keeper == 0)
                keep(&launch, server, argv);
            _exit(keeper < 0);
        }
        ok = child_succeeds(child) || error_set(error, ERROR_FAILED, "cannot start a process");
        free(sockets);
    }
    launch_free(&launch);
    return ok && server_await(server, error);
}

bool server_await(const struct server *server, struct error *error) {
    double start = clock_now();
    while (address_ping(server->uri, NULL) != PQPING_OK) {
        double waited = clock_now() - start;
        if (!hold_server_runs(server->locks))
            return fail_with_log(server, "PostgreSQL did not start", error);
        if (stop_signals_seen())
            return error_set(error, ERROR_FAILED, "interrupted");
        if (access(server->socket_folder, X_OK) != 0)
            return error_errno(error, ERROR_FAILED,
                               "the database of %s runs, but its socket is out of reach (wait for "
                               "the commands that use it to end): %s",
                               server->home, server->socket_folder);
        if (waited > START_SECONDS)
            return fail_with_log(server, "PostgreSQL does not answer", error);
        clock_sleep(POLL_SECONDS + waited / 20);
    }
    return true;
}

/* The server of this data folder, or 0. */
static pid_t live_pid(const struct server *server, const char *data) {
    char *pid_file = xasprintf("%s/%s/postmaster.pid", server->home, data);
    pid_t pid = recorded_pid(pid_file);
    free(pid_file);
    return pid > 0 && is_live_postgres(pid) ? pid : 0;
}

bool server_is_up(const struct server *server, const char *data) {
    return live_pid(server, data) > 0;
}

bool server_stop(const struct server *server, const char *data, struct error *error) {
    double deadline = clock_now() + STOP_SECONDS;
    bool told = false;
    while (hold_server_runs(server->locks) && clock_now() < deadline) {
        pid_t pid = told ? 0 : live_pid(server, data);
        if (pid > 0)
            told = kill(pid, SIGINT) == 0;
        clock_sleep(POLL_SECONDS);
    }
    return !hold_server_runs(server->locks) ||
           error_set(error, ERROR_FAILED, "PostgreSQL is still stopping; see %s/log", server->home);
}
