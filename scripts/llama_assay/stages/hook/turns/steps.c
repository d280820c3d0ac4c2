/* Timing a program in steps, and stopping it after each, so that the arms can take turns.
 *
 * A step ends at the first batch after llama_synchronize has returned, when any device is idle. With
 * the order `nodes`, cpu/laps.c ends the steps instead. The order `steps` has the id of the process
 * that wakes this one. With `nonstop` it never stops. These lines go to standard error:
 *
 *   @step LAST PAUSED LOST ALL_LOST TOKENS CLEARINGS KIND:TIME...   in nanoseconds
 *   @kind NUMBER OP TYPE SHAPE [*COUNT]   before its first use; kind 0 is between graphs
 *   @device [SHARE]   some of its work is on a GPU; at its end, with the share of memory in use there
 *   @unable   its steps cannot end where they were ordered to, and no more follow
 *
 * PAUSED is what the program's own clock has counted and the step did not take. LOST is the most time
 * that others took from one of its threads, and ALL_LOST the sum over its threads. TOKENS are those of
 * the graphs that ended in the step. CLEARINGS is how often the context has been emptied so far.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "hook.h"

enum { IN_BATCHES = 1, OF_THE_CPU = 0 };

enum stops stops;
struct step step;

static int64_t paused, tokens_before;
static bool idle = true, begun, nonstop, uses_a_device;

void begin_steps(void) {
    if (!order("steps") || atoi(order("steps")) != getppid()) return;
    stops = order("nodes") ? AT_NODES : AT_BATCHES;
    nonstop = order("nonstop");
    step.since = now(CLOCK_MONOTONIC);
    if (stops == AT_BATCHES) dprintf(2, "@kind %d whole graphs\n", IN_BATCHES);
}

void give_up_steps(void) {
    stops = NO_STOPS;
    dprintf(2, "@unable\n");
}

void note_device(void) {
    if (!uses_a_device && order("steps")) dprintf(2, "@device\n");
    uses_a_device = true;
}

/* 0 if no driver tells. */
static double fullest_device(void) {
    size_t (*count)(void) = dlsym(RTLD_DEFAULT, "ggml_backend_dev_count");
    void *(*get)(size_t) = dlsym(RTLD_DEFAULT, "ggml_backend_dev_get");
    int (*type)(void *) = dlsym(RTLD_DEFAULT, "ggml_backend_dev_type");
    void (*memory)(void *, size_t *, size_t *) = dlsym(RTLD_DEFAULT, "ggml_backend_dev_memory");
    double most = 0;
    for (size_t n = 0; count && get && type && memory && n < count(); n++) {
        size_t unused = 0, all = 0;
        if (type(get(n)) != OF_THE_CPU) memory(get(n), &unused, &all);
        if (unused < all && 1 - (double) unused / all > most) most = 1 - (double) unused / all;
    }
    return most;
}

void count_as(int kind) {
    int64_t time = now(CLOCK_MONOTONIC);
    step.of_kind[kind] += time - step.since;
    step.since = time;
}

void resume_clock(void) {
    int64_t time = now(CLOCK_MONOTONIC);
    paused += time - step.since;
    step.since = time;
}

void end_step(bool last) {
    static char line[32 * (MOST_KINDS + 6)];
    if (!stops || (last && !begun)) return;
    if (last) count_as(BETWEEN_GRAPHS);
    if (last && uses_a_device) dprintf(2, "@device %g\n", share_of_a_device());
    int length = sprintf(line, "@step %d %lld %lld %lld %lld %d", last, (long long) paused,
                         (long long) step.lost.most, (long long) step.lost.all,
                         (long long) (tokens_computed - tokens_before), clearings);
    for (int kind = 0; kind < MOST_KINDS; kind++) {
        long long time = step.of_kind[kind];
        if (time) length += sprintf(line + length, " %d:%lld", kind, time);
        step.of_kind[kind] = 0;
    }
    dprintf(2, "%s\n", line);
    tokens_before = tokens_computed;
    paused = 0;
    begun = true;
    if (!nonstop) kill(getpid(), SIGSTOP);
}

/* Without the next layer, nothing sees where a graph is computed. */
static bool may_use_a_device(void) {
    bool (*offloads)(void) = dlsym(RTLD_DEFAULT, "llama_supports_gpu_offload");
    return !before_batch && offloads && offloads();
}

double share_of_a_device(void) {
    if (!uses_a_device && !may_use_a_device()) return 0;
    double share = fullest_device();
    return share ? share : 1;
}

void start_batch(void) {
    if (stops != AT_BATCHES || !idle) return;
    idle = false;
    count_as(BETWEEN_GRAPHS);
    if (!begun && may_use_a_device()) note_device();
    end_step(false);
    mark_process();
    resume_clock();
}

void finish_batches(void) {
    if (stops != AT_BATCHES || idle) return;
    idle = true;
    count_as(IN_BATCHES);
    step.lost = lost_by_process();
    resume_clock();
}
