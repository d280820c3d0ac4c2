/* Stopping a program that times itself, or a server, between its batches.
 *
 * The order `batches` has the id of the process that wakes this one, and `turn` the milliseconds
 * that a turn lasts at least. With `cpu`, the thread that computes keeps to that CPU. ggml's clock
 * stands still while the program does. Before each stop, this line goes to standard error:
 *
 *   @turn WORK TIME SHARE
 *
 * WORK is the tokens so far, or else the batches. TIME is CLOCK_MONOTONIC's, in nanoseconds. With the
 * order `pilot`, SHARE is that of a GPU's memory, as in steps.c.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "hook.h"

THEIRS int64_t ggml_time_us(void);
THEIRS int64_t ggml_time_ms(void);

static int64_t turn, resumed, stopped_for, batches;
/* A program that reads another clock would count the stops. */
static bool reads_our_clock;

void begin_turns(void) {
    if (order("batches") && atoi(order("batches")) == getppid()) turn = atoll(order("turn")) * 1000000;
}

int64_t OURS(ggml_time_us)(void) {
    static __typeof__(&ggml_time_us) real;
    if (!real) real = ORIGINAL(ggml_time_us), reads_our_clock = true;
    return real() - stopped_for / 1000;
}
STAND_IN(ggml_time_us);

int64_t OURS(ggml_time_ms)(void) {
    static __typeof__(&ggml_time_ms) real;
    if (!real) real = ORIGINAL(ggml_time_ms);
    return real() - stopped_for / 1000000;
}
STAND_IN(ggml_time_ms);

static void keep_to_one_cpu(void) {
#ifdef __linux__
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(atoi(order("cpu")), &one);
    sched_setaffinity(0, sizeof one, &one);
#endif
}

bool turn_is_over(void) {
    if (!turn || !reads_our_clock) return false;
    if (!batches++ && order("cpu")) keep_to_one_cpu();
    return now(CLOCK_MONOTONIC) - resumed >= turn;
}

void end_turn(void) {
    double share = order("pilot") ? share_of_a_device() : 0;
    long long work = before_batch ? tokens_computed : batches, time = now(CLOCK_MONOTONIC);
    dprintf(2, "@turn %lld %lld %g\n", work, time, share);
    /* Sent to the process, the signal could go to another thread, and let this one run on. */
    raise(SIGSTOP);
    resumed = now(CLOCK_MONOTONIC);
    stopped_for += resumed - time;
}
