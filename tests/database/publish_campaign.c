/* publish_campaign URI CAMPAIGN: what the coordinator does when a campaign ends. */
#include "coordinator/release/publish.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    struct error error = {0};
    int64_t release = 0;
    struct db *db = argc == 3 ? db_open(argv[1], &error) : NULL;
    bool ok = db && release_publish(db, strtoll(argv[2], NULL, 10), &release, &error);
    db_close(db);
    if (ok)
        printf("%lld\n", (long long)release);
    else
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
