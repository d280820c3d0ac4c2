/* What the hook is to do stands in a file beside it, as lines of NAME=VALUE, and in no variable. So
 * a program has the same environment when it is checked as when it is timed.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook.h"

static char orders[4 * 4096];

void *original(const char *name, void *caller) {
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info library;
    /* A back end that is loaded at run time is not on the search path. */
    if (!found && dladdr(caller, &library)) {
        found = dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    }
    if (!found) {
        fprintf(stderr, "llama-assay's hook finds no %s\n", name);
        abort();
    }
    return found;
}

const char *order(const char *name) {
    size_t length = strlen(name);
    for (const char *line = orders; *line; line += strlen(line) + 1) {
        if (!strncmp(line, name, length) && line[length] == '=') return line + length + 1;
    }
    return NULL;
}

FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        _exit(1);
    }
    return file;
}

__attribute__((constructor)) static void read_orders(void) {
    Dl_info library;
    char path[4096];
    /* A prefix such as numactl loads the hook too, and has to leave the orders to the program. */
    if (!dlsym(RTLD_DEFAULT, "llama_n_ctx")) return;
    if (!dladdr(orders, &library)) return;
    int folder = strrchr(library.dli_fname, '/') - library.dli_fname;
    snprintf(path, sizeof path, "%.*s/orders.txt", folder, library.dli_fname);
    FILE *file = fopen(path, "r");
    if (!file) return;
    size_t bytes = fread(orders, 1, sizeof orders - 2, file);
    fclose(file);
    remove(path);
    for (size_t n = 0; n < bytes; n++) orders[n] = orders[n] == '\n' ? 0 : orders[n];
    /* Where a buffer falls in a cache line is luck, which can be the same in every round. */
    static void *volatile padding __attribute__((unused));
    if (order("heap")) padding = malloc(atoi(order("heap")));
    begin_steps();
    begin_turns();
}
