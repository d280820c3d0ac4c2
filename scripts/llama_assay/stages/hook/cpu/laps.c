/* Timing each node of a graph, and ending a step at the start of a graph or after a few layers.
 *
 * For a stand-in, the order `layers` lists how many real layers each of its own stands for. That
 * count is a part of an operation's kind.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cpu.h"

enum { MOST_STOPS = 512, MOST_LAYERS = 512 };
/* In a smaller batch, one arm would fetch the weights into the cache for the other. */
enum { FEWEST_TOKENS = 16, TOKENS_TIMES_LAYERS = 128 };
/* A large matrix empties the caches anyway, so a step may end after a few of its products. */
static const int64_t LARGE_MATRIX = 1 << 22, PRODUCTS_OF_A_STEP = 1 << 29;
static const int64_t PATIENCE = 10000000000;

static struct kind {
    const char *ops[2];
    int64_t type, shape[3];
    double count;
} kinds[MOST_KINDS];
static int kind_count = 1;

static struct ggml_tensor **nodes, *stopping[MOST_STOPS];
static struct lap {
    int first, last;
    int64_t time;
} *laps;
static int *layers, count, lap_count, place, stop_count, graphs, working;
static int64_t node_ended;
static ggml_abort_callback its_callback;

static atomic_int arrived, awake, turn;
static atomic_bool apart;
static __thread struct {
    int graph, stops;
} mine __attribute__((tls_model("initial-exec")));

static double count_of(int layer) {
    static double counts[MOST_LAYERS];
    static int known = -1;
    if (known < 0) {
        char *next = (char *) order("layers");
        for (known = 0; next && *next && known < MOST_LAYERS;) counts[known++] = strtod(next, &next);
    }
    return layer >= 0 && layer < known ? counts[layer] : 1;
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
        count_of(layers[lap.first]),
    };
    int found = 1;
    while (found < kind_count && memcmp(&kinds[found], &kind, sizeof kind)) found++;
    if (found == MOST_KINDS) return BETWEEN_GRAPHS;
    if (found == kind_count) {
        kinds[kind_count++] = kind;
        char times[32] = "";
        if (kind.count != 1) snprintf(times, sizeof times, " *%g", kind.count);
        dprintf(2, "@kind %d %s%s%s %s %lldx%lldx%lld%s\n", found, kind.ops[0], kind.ops[1] ? "+" : "",
                kind.ops[1] ? kind.ops[1] : "", ggml_type_name(kind.type), (long long) kind.shape[0],
                (long long) kind.shape[1], (long long) kind.shape[2], times);
    }
    return found;
}

static void lap_until(int64_t time, int first, int last) {
    laps[lap_count++] = (struct lap) {first, last, time - step.since};
    step.since = time;
}

/* Nodes that lie between the one that has run and `next` were fused, and announced no start. */
static void finish_node(int next) {
    int64_t time = now(CLOCK_MONOTONIC);
    bool fused = false;
    for (int n = place + 1; n < next && !fused; n++) fused = is_computed(nodes[n]);
    if (place >= 0) lap_until(fused && node_ended ? node_ended : time, place, place);
    if (fused) lap_until(time, place + 1, next - 1);
    step.of_kind[BETWEEN_GRAPHS] += time - step.since;
    step.since = time;
    node_ended = 0;
    place = next;
}

static bool after_node(void *its_data) {
    if (!node_ended && place >= 0) node_ended = now(CLOCK_MONOTONIC);
    return its_callback && its_callback(its_data);
}

static void add_laps(void) {
    for (int n = 0; n < lap_count; n++) step.of_kind[kind_of(laps[n])] += laps[n].time;
    lap_count = 0;
}

static bool await(atomic_int *counter, int least) {
    for (int64_t limit = now(CLOCK_MONOTONIC) + PATIENCE; *counter < least && !apart; sched_yield()) {
        if (now(CLOCK_MONOTONIC) > limit && *counter < least && !atomic_exchange(&apart, true)) {
            give_up_steps();
        }
    }
    return !apart;
}

/* The first node of a graph cannot end before the last thread has woken. Of the time between two
 * graphs, only this wait can be put down to others. */
static void count_the_wait(void) {
    int64_t time = now(CLOCK_MONOTONIC), waited = time - step.since;
    step.of_kind[BETWEEN_GRAPHS] += waited;
    step.since = time;
    if (mine.stops || graphs == 1) return;
    struct lost waking = lost_since_mark();
    step.lost.most += waking.most < waited ? waking.most : waited;
    step.lost.all += waking.all < waited ? waking.all : waited;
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
    if (mine.stops) step.lost = lost_since_mark();
    add_laps();
    end_step(false);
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
    } else if (mine.stops < stop_count && stopping[mine.stops] == node) {
        mine.stops++;
    } else {
        return;
    }
    if (!apart) stop_together(thread);
}

static void choose_stops(int64_t tokens) {
    int64_t amount = 0, products = 0;
    stop_count = 0;
    for (int n = 0, layer = -1; n < count; layer = layers[n++]) {
        layers[n] = layer_of(nodes[n], layer);
        if (layers[n] > layer && layer >= 0 && tokens >= FEWEST_TOKENS) amount += tokens;
        const struct ggml_tensor *node = nodes[n];
        if (!is_computed(node) || (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID)) continue;
        if ((amount >= TOKENS_TIMES_LAYERS || products >= PRODUCTS_OF_A_STEP) && stop_count < MOST_STOPS) {
            stopping[stop_count++] = nodes[n];
            amount = products = 0;
        }
        bool is_large = tokens >= FEWEST_TOKENS && ggml_nelements(node->src[0]) >= LARGE_MATRIX;
        bool is_weights = !strncmp(node->src[0]->name, "blk.", 4);
        if (is_large && is_weights) products += node->src[0]->ne[0] * ggml_nelements(node);
    }
}

enum ggml_status compute_in_steps(compute_t real, struct ggml_cgraph *graph, struct ggml_cplan *plan) {
    graphs++;
    count_as(BETWEEN_GRAPHS);
    nodes = ggml_graph_nodes(graph);
    count = ggml_graph_n_nodes(graph);
    laps = realloc(laps, (count + 1) * sizeof *laps);
    layers = realloc(layers, (count + 1) * sizeof *layers);
    place = -1;
    choose_stops(count_tokens(graph));
    its_callback = plan->abort_callback;
    plan->abort_callback = after_node;
    resume_clock();
    enum ggml_status status = real(graph, plan);
    finish_node(count);
    plan->abort_callback = its_callback;
    /* Now, since what the program prints between graphs wakes its reader, and may not be timed. */
    step.lost = lost_since_mark();
    mark_threads(working);
    add_laps();
    nodes = NULL;
    resume_clock();
    return status;
}
