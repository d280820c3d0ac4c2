/* The baseline sends each node's result. The arm compares its own, and then takes the baseline's,
 * so that errors neither pile up nor wash out.
 *
 * Two nodes are a pair when they are the same operation on inputs that are pairs. Where the graphs
 * differ, a node that has the same name in both starts the pairing again, and all since the last
 * pair counts as one operation. A result is held only until its node is due, whatever the order.
 */
#include <stdlib.h>
#include <string.h>

#include "values.h"

enum { GRAPH = -1, GRAPH_END = -2, BATCH_END = -3, NONE = -4 };
enum { MOST_NAMED = 8 };

/* Beyond this, two nodes of one name mean different things, as when a scale has been moved. */
static const double SAME_MEANING = 0.1;

static const uint64_t SEED = 0xcbf29ce484222325;

struct entry {
    uint64_t key, name, bytes;
};

struct slot {
    const struct ggml_tensor *tensor;
    int place;
};

static struct ggml_tensor **nodes;
static struct slot *slots;
static int count, last, first_of_call, *last_use, *partner;
static bool *taken_over, *lone;
static uint64_t tokens;

static struct entry *theirs;
static char **held;
static int their_count, arrived, next_tag = NONE;

static uint64_t mix(uint64_t hash, const void *data, size_t bytes) {
    for (size_t n = 0; n < bytes; n++) hash = (hash ^ ((uint8_t *) data)[n]) * 0x100000001b3;
    return hash;
}

uint64_t hash_of(const void *data, size_t bytes) { return mix(SEED, data, bytes); }

static struct slot *slot_of(const struct ggml_tensor *tensor) {
    size_t size = 2 * count + 1, at = (uintptr_t) tensor / 16 % size;
    while (slots[at].tensor && slots[at].tensor != tensor) at = (at + 1) % size;
    return &slots[at];
}

static int place_of(const struct ggml_tensor *tensor) {
    return tensor && slot_of(tensor)->tensor ? slot_of(tensor)->place : NONE;
}

static bool starts(const char *text, const char *with) {
    return !strncmp(text, with, strlen(with));
}

static uint64_t key_of(const struct ggml_tensor *node) {
    const char *op = ggml_op_desc(node), *type = ggml_type_name(node->type);
    uint64_t key = mix(mix(mix(SEED, op, strlen(op)), type, strlen(type)), node->ne, sizeof node->ne);
    key = mix(key, node->op_params, sizeof node->op_params);
    for (int n = 0; n < GGML_MAX_SRC; n++) {
        const struct ggml_tensor *input = node->src[n];
        int place = place_of(input);
        if (place != NONE) {
            key = mix(key, &partner[place], sizeof *partner);
        } else if (input) {
            /* ggml numbers what has no name, and one more node shifts the numbers. */
            key = mix(key, input->name, starts(input->name, "leaf_") ? 0 : strlen(input->name));
            key = mix(key, input->ne, sizeof input->ne);
        }
    }
    return key;
}

/* Several nodes may have one name. The last that is computed holds what the name means. */
static uint64_t name_of(int place) {
    const char *name = nodes[place]->name;
    if (!is_computed(nodes[place]) || starts(name, "node_") || strchr(name, '(')) return 0;
    for (int n = place + 1; n < count && n < place + 64; n++) {
        if (is_computed(nodes[n]) && !strcmp(nodes[n]->name, name)) return 0;
    }
    return mix(SEED + nodes[place]->type, name, strlen(name));
}

static void survey(struct ggml_cgraph *graph) {
    nodes = ggml_graph_nodes(graph);
    count = ggml_graph_n_nodes(graph);
    slots = calloc(2 * count + 1, sizeof *slots);
    last_use = calloc(count, sizeof *last_use);
    partner = calloc(count, sizeof *partner);
    taken_over = calloc(count, sizeof *taken_over);
    lone = calloc(count, sizeof *lone);
    tokens = 0;
    for (int place = 0; place < count; place++) {
        struct ggml_tensor *node = nodes[place];
        *slot_of(node) = (struct slot) {node, place};
        partner[place] = place;
        if (!tokens && tokens_of(node)) {
            void *numbers = fetch(tokens_of(node));
            tokens = hash_of(numbers, ggml_nbytes(tokens_of(node)));
            free(numbers);
        }
        for (int n = 0; n < GGML_MAX_SRC && is_computed(node); n++) {
            const struct ggml_tensor *input = node->src[n] == node ? NULL : node->src[n];
            for (int at; (at = place_of(input)) != NONE; input = input->src[0]) {
                last_use[at] = place;
                if (is_computed(input)) break;
            }
        }
    }
    for (last = count - 1; last > 0 && !is_computed(nodes[last]);) last--;
    if (!tokens) event("\"unwatched\": \"its graph takes no tokens\"");
}

static void forget(void) {
    free(slots);
    free(last_use);
    free(partner);
    free(taken_over);
    free(lone);
}

/* The inner nodes of a fusion are never written, and others' memory may be in use again. */
static bool can_be_read(int place, int next) {
    return is_computed(nodes[place]) && (!last_use[place] || last_use[place] >= next);
}

static void put_tag(int tag) { put(&tag, sizeof tag); }

static void send_contents(struct ggml_cgraph *graph) {
    survey(graph);
    put_tag(GRAPH);
    put(&tokens, sizeof tokens);
    put(&count, sizeof count);
    for (int place = 0; place < count; place++) {
        struct entry entry = {key_of(nodes[place]), name_of(place), value_bytes(nodes[place])};
        put(&entry, sizeof entry);
    }
}

static void send_results(int from, int to) {
    for (int place = from; place < to; place++) {
        if (!can_be_read(place, to)) continue;
        clear_unwritten(nodes[place]);
        char *values = allocate(value_bytes(nodes[place]));
        copy_values(nodes[place], values, OUT_OF_NODE);
        put_tag(place);
        put(values, value_bytes(nodes[place]));
        free(values);
    }
}

static void send_end(void) {
    put_tag(GRAPH_END);
    forget();
}

static int peek_tag(void) {
    if (next_tag == NONE) get(&next_tag, sizeof next_tag);
    return next_tag;
}

static int take_tag(void) {
    int tag = peek_tag();
    next_tag = NONE;
    return tag;
}

static void receive_up_to(int place) {
    while (arrived < place && peek_tag() >= 0) {
        arrived = take_tag();
        get(held[arrived] = allocate(theirs[arrived].bytes), theirs[arrived].bytes);
    }
}

static void release(int place) {
    free(held[place]);
    held[place] = NULL;
}

static void skip_their_graph(void) {
    for (int place = 0; place < their_count; place++) {
        receive_up_to(place);
        release(place);
    }
    if (their_count) take_tag();
    their_count = 0;
}

/* Returns the hash of its tokens, or 0 if the baseline has no further graph for this batch. */
static uint64_t open_their_graph(void) {
    uint64_t their_tokens;
    if (peek_tag() != GRAPH) return 0;
    take_tag();
    get(&their_tokens, sizeof their_tokens);
    get(&their_count, sizeof their_count);
    free(theirs);
    free(held);
    get(theirs = allocate(their_count * sizeof *theirs), their_count * sizeof *theirs);
    held = calloc(their_count, sizeof *held);
    arrived = -1;
    return their_tokens;
}

static void receive_contents(struct ggml_cgraph *graph) {
    survey(graph);
    if (open_their_graph() != tokens) skip_their_graph();
}

/* The operations since the last results that were the baseline's, as in RMS_NORM+MUL. Their type is
 * that of the last one whose weights, keys or result are not F32. */
static void list_stretch(int place, char *text, int *named, bool *has_lone, enum ggml_type *type) {
    *has_lone |= lone[place];
    for (int n = 0; n < GGML_MAX_SRC && *named < MOST_NAMED; n++) {
        int input = place_of(nodes[place]->src[n]);
        /* A cast is its own second input. */
        if (input != NONE && input < place && (!taken_over[input] || input >= first_of_call)) {
            list_stretch(input, text, named, has_lone, type);
        }
    }
    if (is_computed(nodes[place]) && type_of(nodes[place]) != GGML_TYPE_F32) *type = type_of(nodes[place]);
    if (is_computed(nodes[place]) && (*named)++ < 2 * MOST_NAMED) {
        strcat(strcat(text, *text ? "+" : ""), ggml_op_desc(nodes[place]));
    }
}

static void report(int place, struct difference found) {
    const struct ggml_tensor *node = nodes[place];
    char ops[80 * MOST_NAMED] = "", name[GGML_MAX_NAME];
    int named = 0, layer = -1;
    bool has_lone = false;
    enum ggml_type type = GGML_TYPE_F32;
    list_stretch(place, ops, &named, &has_lone, &type);
    for (int n = place; n >= 0 && layer < 0; n--) {
        const char *dash = strrchr(nodes[n]->name, '-');
        if (starts(nodes[n]->name, "result_")) break;
        if (dash) sscanf(dash, "-%d", &layer);
    }
    for (char *letter = strcpy(name, node->name); *letter; letter++) {
        if (*letter < ' ' || strchr("\"\\", *letter)) *letter = '?';
    }
    const int64_t *ne = shape_of(node)->ne;
    event("\"op\": \"%s\", \"name\": \"%s\", \"layer\": %d, \"type\": \"%s\", \"shape\": "
          "\"%lldx%lldx%lld\", \"error\": %.3e, \"typical\": %.3e, \"example\": \"row %lld, column "
          "%lld is %g, and should be %g\", \"position\": %d, \"after_unpaired\": %d, \"on_a_device\": %d",
          ops, name, layer, ggml_type_name(type),
          (long long) ne[0], (long long) ne[1], (long long) (ne[2] * ne[3]), found.error,
          found.typical, found.row, found.column, found.found, found.expected, last_position,
          has_lone, node->buffer && !ggml_backend_buffer_is_host(node->buffer));
}

static int find(int start, bool by_name, uint64_t wanted, uint64_t bytes) {
    for (int n = 0; n < their_count && wanted; n++) {
        const struct entry *entry = &theirs[(start + n) % their_count];
        if ((by_name ? entry->name : entry->key) == wanted && entry->bytes == bytes) {
            return (start + n) % their_count;
        }
    }
    return NONE;
}

static void pair(int place, bool readable) {
    struct ggml_tensor *node = nodes[place];
    int start = place && partner[place - 1] >= 0 ? partner[place - 1] + 1 : 0;
    int other = partner[place] = find(start, false, key_of(node), value_bytes(node));
    bool by_name = other == NONE;
    if (by_name) other = find(start, true, name_of(place), value_bytes(node));
    if (other == NONE || !readable) return;
    receive_up_to(other);
    if (!held[other]) return;
    clear_unwritten(node);
    char *ours = allocate(value_bytes(node));
    copy_values(node, ours, OUT_OF_NODE);
    struct difference found = compare_values(node, ours, held[other]);
    free(ours);
    bool ends_layer = place == last || starts(node->name, "l_out") || starts(node->name, "result_");
    if (!by_name || ends_layer || found.error < SAME_MEANING) {
        report(place, found);
        if (found.error) copy_values(node, held[other], INTO_NODE);
        partner[place] = other;
        taken_over[place] = true;
    }
    release(other);
    /* Nothing is reordered across the end of a layer, so what is still held has no pair. */
    for (int n = 0; ends_layer && n < other; n++) release(n);
}

static void receive_results(int from, int to) {
    first_of_call = from;
    for (int place = from; place < to; place++) {
        pair(place, can_be_read(place, to));
        lone[place] = partner[place] == NONE && is_computed(nodes[place]);
        if (lone[place]) event("\"unpaired\": \"%s\"", ggml_op_desc(nodes[place]));
    }
}

static void receive_end(void) {
    /* A micro-batch that is asked for no logits leaves only its cache, which later ones read. */
    bool has_result = !ggml_is_empty(nodes[count - 1]);
    if (has_result && !taken_over[last]) event("\"unwatched\": \"the two builds' graphs do not end alike\"");
    skip_their_graph();
    forget();
}

void end_batch(void) {
    if (observer == &sender) {
        put_tag(BATCH_END);
    } else if (observer == &receiver) {
        while (peek_tag() == GRAPH) {
            open_their_graph();
            skip_their_graph();
        }
        take_tag();
    }
}

const struct observer sender = {send_contents, send_results, send_end};
const struct observer receiver = {receive_contents, receive_results, receive_end};
