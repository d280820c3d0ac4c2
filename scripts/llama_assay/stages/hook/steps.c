/* Turns by steps. The arm times each node, and stops itself after a token or a few layers of a batch.
 *
 * The order `steps` has the id of the process that wakes it. Each stop is announced on standard error:
 *
 *   @step LAST PAUSED LOST ALL_LOST TOKENS KIND:TIME...   in nanoseconds; kind 0 is between graphs
 *   @kind NUMBER OP TYPE SHAPE                            before its first use
 *   @blind                                                its threads do not meet, and it stops no more
 *
 * PAUSED is what the program's own clock has counted and the step did not take. LOST is the most time
 * that others took from one of its threads, and ALL_LOST the sum over its threads. TOKENS are those of
 * the graphs that ended in the step.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml-cpu.h"
#include "hook.h"
#include "llama.h"

enum { MOST_KINDS = 512, MOST_STOPS = 512, BETWEEN_GRAPHS = 0 };
/* In a smaller batch, one arm would fetch the weights into the cache for the other. */
enum { FEWEST_TOKENS = 16, TOKENS_TIMES_LAYERS = 128 };
static const int64_t PATIENCE = 10000000000;

bool stepping;

static struct kind {
    const char *ops[2];
    int64_t type, shape[3];
} kinds[MOST_KINDS];
static int64_t of_kind[MOST_KINDS];
static int kind_count = 1;

static struct ggml_tensor **nodes, *stops[MOST_STOPS];
static struct lap {
    int first, last;
    int64_t time;
} *laps;
static int count, lap_count, place, stop_count, graphs, working;
static int64_t since, paused, node_ended, tokens_before;
static ggml_abort_callback its_callback;
static struct lost lost;

static atomic_int arrived, awake, turn;
static atomic_bool blind;
static __thread struct {
    int graph, stops;
} mine __attribute__((tls_model("initial-exec")));

void begin_steps(void) {
    stepping = order("steps") && atoi(order("steps")) == getppid();
    since = now(CLOCK_MONOTONIC);
}

static int kind_of(struct lap lap) {
    while (lap.first < lap.last && !is_computed(nodes[lap.first])) lap.first++;
    while (lap.first < lap.last && !is_computed(nodes[lap.last])) lap.last--;
    const struct ggml_tensor *node = nodes[lap.first];
    const int64_t *ne = node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID
                            ? node->src[0]->ne
                            : NULL;
    const int64_t *made = shape_of(node)->ne;
    struct kind kind = {
        {ggml_op_desc(node), lap.last > lap.first ? ggml_op_desc(nodes[lap.last]) : NULL},
        type_of(node),
        {ne ? ne[0] : made[0], ne ? ne[1] : made[1], made[2] * made[3] * (ne ? made[1] : 1)},
    };
    int found = 1;
    while (found < kind_count && memcmp(&kinds[found], &kind, sizeof kind)) found++;
    if (found == MOST_KINDS) return BETWEEN_GRAPHS;
    if (found == kind_count) {
        kinds[kind_count++] = kind;
        dprintf(2, "@kind %d %s%s%s %s %lldx%lldx%lld\n", found, kind.ops[0], kind.ops[1] ? "+" : "",
                kind.ops[1] ? kind.ops[1] : "", ggml_type_name(kind.type), (long long) kind.shape[0],
                (long long) kind.shape[1], (long long) kind.shape[2]);
    }
    return found;
}

static void lap_until(int64_t time, int first, int last) {
    laps[lap_count++] = (struct lap) {first, last, time - since};
    since = time;
}

/* Nodes that lie between the one that has run and `next` were fused, and announced no start. */
static void finish_node(int next) {
    int64_t time = now(CLOCK_MONOTONIC);
    bool fused = false;
    for (int n = place + 1; n < next && !fused; n++) fused = is_computed(nodes[n]);
    if (place >= 0) lap_until(fused && node_ended ? node_ended : time, place, place);
    if (fused) lap_until(time, place + 1, next - 1);
    of_kind[BETWEEN_GRAPHS] += time - since;
    since = time;
    node_ended = 0;
    place = next;
}

static bool after_node(void *its_data) {
    if (!node_ended && place >= 0) node_ended = now(CLOCK_MONOTONIC);
    return its_callback && its_callback(its_data);
}

static void add_laps(void) {
    for (int n = 0; n < lap_count; n++) of_kind[kind_of(laps[n])] += laps[n].time;
    lap_count = 0;
}

/* All since the clock was last read has been our own work. */
static void resume_clock(void) {
    int64_t time = now(CLOCK_MONOTONIC);
    paused += time - since;
    since = time;
}

static void announce_and_stop(bool last) {
    static char line[32 * (MOST_KINDS + 5)];
    if (nodes && mine.stops) lost = lost_since_mark();
    add_laps();
    int length = sprintf(line, "@step %d %lld %lld %lld %lld", last, (long long) paused,
                         (long long) lost.most, (long long) lost.all,
                         (long long) (tokens_computed - tokens_before));
    tokens_before = tokens_computed;
    for (int kind = 0; kind < kind_count; kind++) {
        if (of_kind[kind]) length += sprintf(line + length, " %d:%lld", kind, (long long) of_kind[kind]);
        of_kind[kind] = 0;
    }
    dprintf(2, "%s\n", line);
    paused = 0;
    kill(getpid(), SIGSTOP);
}

static bool await(atomic_int *counter, int least) {
    for (int64_t limit = now(CLOCK_MONOTONIC) + PATIENCE; *counter < least && !blind; sched_yield()) {
        if (now(CLOCK_MONOTONIC) > limit && *counter < least && !atomic_exchange(&blind, true)) {
            dprintf(2, "@blind\n");
        }
    }
    return !blind;
}

/* The first node of a graph cannot end before the last thread has woken. Of the time between two
 * graphs, only this wait can be put down to others. */
static void count_the_wait(void) {
    int64_t time = now(CLOCK_MONOTONIC), waited = time - since;
    of_kind[BETWEEN_GRAPHS] += waited;
    since = time;
    if (mine.stops || graphs == 1) return;
    struct lost waking = lost_since_mark();
    lost.most += waking.most < waited ? waking.most : waited;
    lost.all += waking.all < waited ? waking.all : waited;
}

/* No thread works ahead while the clock stands, and all are awake before it runs again. */
static void stop_together(const struct thread *thread) {
    int ours = turn;
    name_thread(thread->number);
    if (thread->number) {
        arrived++;
        /* Once all have come, the stop may last as long as it likes. */
        if (await(&arrived, thread->count)) {
            while (turn == ours) sched_yield();
        }
        awake++;
        return;
    }
    if (!await(&arrived, thread->count - 1)) return;
    count_the_wait();
    arrived++;
    announce_and_stop(false);
    turn++;
    while (awake < thread->count - 1) sched_yield();
    arrived = awake = 0;
    mark_threads(working = thread->count);
    resume_clock();
}

void start_node(const struct thread *thread, const struct ggml_tensor *node) {
    if (!nodes) return;
    if (!thread->number) {
        int next = place + 1;
        while (next < count && nodes[next] != node) next++;
        if (next < count) finish_node(next);
    }
    if (mine.graph != graphs) {
        mine.graph = graphs;
        mine.stops = 0;
    } else if (mine.stops < stop_count && stops[mine.stops] == node) {
        mine.stops++;
    } else {
        return;
    }
    if (!blind) stop_together(thread);
}

static void choose_stops(void) {
    int64_t work = 0;
    stop_count = 0;
    for (int n = 0; n < count && stop_count < MOST_STOPS; n++) {
        if (!strncmp(nodes[n]->name, "l_out", 5) && nodes[n]->ne[1] >= FEWEST_TOKENS) {
            work += nodes[n]->ne[1];
        } else if (work >= TOKENS_TIMES_LAYERS && nodes[n]->op == GGML_OP_MUL_MAT) {
            stops[stop_count++] = nodes[n];
            work = 0;
        }
    }
}

static void end_of_gap(void) {
    int64_t time = now(CLOCK_MONOTONIC);
    of_kind[BETWEEN_GRAPHS] += time - since;
    since = time;
}

enum ggml_status compute_in_steps(compute_t real, struct ggml_cgraph *graph, struct ggml_cplan *plan) {
    if (depth_is_stored(++graphs)) return GGML_STATUS_SUCCESS;
    end_of_gap();
    nodes = ggml_graph_nodes(graph);
    count = ggml_graph_n_nodes(graph);
    laps = realloc(laps, (count + 1) * sizeof *laps);
    place = -1;
    choose_stops();
    its_callback = plan->abort_callback;
    plan->abort_callback = after_node;
    resume_clock();
    enum ggml_status status = real(graph, plan);
    finish_node(count);
    plan->abort_callback = its_callback;
    /* Now, since what the program prints between graphs wakes its reader, and may not be timed. */
    lost = lost_since_mark();
    mark_threads(working);
    add_laps();
    nodes = NULL;
    resume_clock();
    return status;
}

/* The last step ends where the program has its result. */
void OURS(llama_free)(struct llama_context *context) {
    if (stepping && graphs && !blind) {
        end_of_gap();
        announce_and_stop(true);
    }
    ORIGINAL(llama_free)(context);
}
STAND_IN(llama_free);
