/* Two named pipes between the baseline's process and the arm's, and each side's file of events. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "hook.h"

enum { OTHER_SIDE_ENDED = 3, PIPE_BYTES = 1 << 20 };

static FILE *incoming, *outgoing, *events;

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        _exit(1);
    }
    return file;
}

void connect_pair(const char *folder, bool is_baseline) {
    signal(SIGPIPE, SIG_IGN);
    events = open_in(folder, is_baseline ? "baseline.jsonl" : "arm.jsonl", "w");
    event("\"attached\": true");
    FILE *down = open_in(folder, "down", is_baseline ? "w" : "r");
    FILE *up = open_in(folder, "up", is_baseline ? "r" : "w");
#ifdef F_SETPIPE_SZ
    fcntl(fileno(down), F_SETPIPE_SZ, PIPE_BYTES);
#endif
    setvbuf(down, allocate(PIPE_BYTES / 8), _IOFBF, PIPE_BYTES / 8);
    incoming = is_baseline ? up : down;
    outgoing = is_baseline ? down : up;
}

/* No bytes mean: send what has been put so far. */
void put(const void *data, size_t bytes) {
    if (bytes ? fwrite(data, 1, bytes, outgoing) != bytes : fflush(outgoing)) {
        _exit(OTHER_SIDE_ENDED);
    }
}

void get(void *data, size_t bytes) {
    if (fread(data, 1, bytes, incoming) != bytes) _exit(OTHER_SIDE_ENDED);
}

uint32_t smaller_of_both(uint32_t ours) {
    uint32_t theirs;
    put(&ours, sizeof ours);
    put(NULL, 0);
    get(&theirs, sizeof theirs);
    return ours < theirs ? ours : theirs;
}

void event(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputc('{', events);
    vfprintf(events, format, values);
    fputs("}\n", events);
    va_end(values);
    /* A lost line might be the one that tells of a wrong operation. */
    if (fflush(events) || ferror(events)) {
        perror("llama-assay's hook cannot write");
        _exit(1);
    }
}

void *allocate(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) {
        fputs("llama-assay's hook is out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}
