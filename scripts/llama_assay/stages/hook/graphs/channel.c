/* Two named pipes between the baseline's process and the arm's, and each side's file of events.
 *
 * Only the side that holds a lock computes, and it lets go when it reads or writes a pipe. So both
 * keep their threads' usual way of waiting, and do not spin on each other's cores.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "graphs.h"

enum { OTHER_SIDE_ENDED = 3, PIPE_BYTES = 1 << 20 };

static FILE *events;
static int turn = -1;
static bool only_writes, only_reads;
static struct {
    int pipe;
    size_t start, end;
    char bytes[PIPE_BYTES];
} incoming, outgoing;

static void take_turn(void) {
    while (flock(turn, LOCK_EX) && errno == EINTR) {}
}

void open_events(const char *folder, bool is_baseline) {
    events = open_in(folder, is_baseline ? "baseline.jsonl" : "arm.jsonl", "w");
    event("\"attached\": true");
}

void connect_pair(const char *folder, bool is_baseline) {
    signal(SIGPIPE, SIG_IGN);
    int down = fileno(open_in(folder, "down", is_baseline ? "w" : "r"));
    only_writes = order("one_way") && is_baseline;
    only_reads = order("one_way") && !is_baseline;
    int up = order("one_way") ? -1 : fileno(open_in(folder, "up", is_baseline ? "r" : "w"));
#ifdef F_SETPIPE_SZ
    fcntl(down, F_SETPIPE_SZ, PIPE_BYTES);
#endif
    incoming.pipe = is_baseline ? up : down;
    outgoing.pipe = is_baseline ? down : up;
    turn = fileno(open_in(folder, "turn", "w"));
    take_turn();
}

void send_all(void) {
    if (!outgoing.end) return;
    flock(turn, LOCK_UN);
    for (size_t sent = 0; sent < outgoing.end;) {
        ssize_t bytes = write(outgoing.pipe, outgoing.bytes + sent, outgoing.end - sent);
        if (bytes < 0 && errno != EINTR && only_writes) cannot_write();
        if (bytes < 0 && errno != EINTR) _exit(OTHER_SIDE_ENDED);
        sent += bytes > 0 ? bytes : 0;
    }
    outgoing.end = 0;
    take_turn();
}

void put(const void *data, size_t bytes) {
    for (size_t piece; bytes && turn >= 0 && !only_reads; bytes -= piece, data = (const char *) data + piece) {
        if (outgoing.end == PIPE_BYTES) send_all();
        piece = bytes < PIPE_BYTES - outgoing.end ? bytes : PIPE_BYTES - outgoing.end;
        memcpy(outgoing.bytes + outgoing.end, data, piece);
        outgoing.end += piece;
    }
}

static void receive(void) {
    flock(turn, LOCK_UN);
    ssize_t bytes;
    while ((bytes = read(incoming.pipe, incoming.bytes, PIPE_BYTES)) < 0 && errno == EINTR) {}
    if (bytes <= 0) _exit(OTHER_SIDE_ENDED);
    incoming.start = 0;
    incoming.end = bytes;
    take_turn();
}

void get(void *data, size_t bytes) {
    for (size_t piece; bytes; bytes -= piece, data = (char *) data + piece) {
        if (incoming.start == incoming.end) receive();
        piece = bytes < incoming.end - incoming.start ? bytes : incoming.end - incoming.start;
        memcpy(data, incoming.bytes + incoming.start, piece);
        incoming.start += piece;
    }
}

static uint64_t theirs_for(uint64_t ours) {
    uint64_t theirs = ours;
    put(&ours, sizeof ours);
    send_all();
    if (turn >= 0 && !only_writes) get(&theirs, sizeof theirs);
    return theirs;
}

uint64_t smaller_of_both(uint64_t ours) {
    uint64_t theirs = theirs_for(ours);
    /* The baseline has gone its own way already. */
    if (only_reads && theirs != ours) event("\"unalike\": true"), _exit(0);
    return ours < theirs ? ours : theirs;
}

bool is_equal_in_both(uint64_t ours) { return theirs_for(ours) == ours; }

void cannot_write(void) {
    perror("llama-assay's hook cannot write");
    _exit(1);
}

void event(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputc('{', events);
    vfprintf(events, format, values);
    fputs("}\n", events);
    va_end(values);
    /* A lost line might be the one that tells of a wrong operation. */
    if (fflush(events) || ferror(events)) cannot_write();
}

void *allocate(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) {
        fputs("llama-assay's hook is out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}
