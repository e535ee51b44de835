/* The private PostgreSQL of a state folder, shared by the commands that hold it. */
#pragma once

#include "common/error.h"

struct embedded;

/* Creates the folder and the cluster, and starts the server, as needed. */
struct embedded *embedded_acquire(const char *state_folder, struct error *error);
/* The last holder stops the server. */
void embedded_release(struct embedded *embedded);
const char *embedded_uri(const struct embedded *embedded);
/* A private folder with a path short enough for Unix sockets, the same for every holder. */
const char *embedded_socket_folder(const struct embedded *embedded);
