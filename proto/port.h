/* The listening socket of an endpoint. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct port {
    int socket;         /* does not block; -1 if there is none */
    char endpoint[256]; /* with the number or path filled in, if it was "*" */
    ino_t inode;        /* of an ipc:// endpoint's file */
    char *own_folder;   /* made for "ipc://" with a star */
};

/* Refuses an ipc:// path that holds anything but a socket. */
MUST_CHECK bool port_check(const char *endpoint, struct error *error);
/* The endpoint has passed `endpoint_check` and `port_check`. Close the port after a failure too. */
MUST_CHECK bool port_open(struct port *port, const char *endpoint, struct error *error);
void port_close(struct port *port);
/* A socket that does not block, connected to what follows "ipc://" in an endpoint, or -1. */
int port_connect_locally(const char *path);
