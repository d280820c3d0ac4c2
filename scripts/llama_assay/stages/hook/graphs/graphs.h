/* The layer on the public headers.
 *
 * scheduler.c sees each graph, and tells an observer of its nodes. pairing.c is the observer that
 * compares one build's results with another's, over channel.c. script.c takes over from the program,
 * and runs the batches that are to be checked. sampling.c checks a program that generates text.
 * rounding.c is the observer of a control, and undefined.c knows what ggml leaves open.
 */
#pragma once

#include "../turns/hook.h"
#include "ggml-backend.h"

#pragma GCC visibility push(hidden)

struct observer {
    void (*begin)(struct ggml_cgraph *graph);
    /* Nodes from..to-1 are complete, and nothing is being computed. Fused nodes come in one call. */
    void (*finished)(int from, int to);
    void (*end)(void);
};

extern const struct observer *observer; /* With none, the hook only passes calls on. */
extern const struct observer sender, receiver, bystander, rounder;
/* Where the eval callback cuts the graph, to tell the observer. No fusion crosses a cut. */
extern enum cutting { UNCUT, AT_EACH_NODE, BEFORE_PRODUCTS } cutting;
extern bool skipping; /* No graph is computed. */
extern int graphs_computed;

/* What the CPU's layer needs to know, and what it finds out. */
extern struct ggml_cgraph *scheduled;
extern bool seen_whole; /* That graph, node by node. */
extern bool all_seen_whole;
extern bool multiplies_halves; /* F16 matrices with F16 activations. Most back ends do. */

bool is_computed(const struct ggml_tensor *node);
/* SET_ROWS stands for its whole cache, and has computed only the rows that it was given. */
const struct ggml_tensor *shape_of(const struct ggml_tensor *node);
/* That of its weights or its keys, if it has any. */
enum ggml_type type_of(const struct ggml_tensor *node);
/* The batch's tokens, if this node looks them up. */
const struct ggml_tensor *tokens_of(const struct ggml_tensor *node);
int64_t count_tokens(struct ggml_cgraph *graph);
/* The layer of a computed node that follows one of the layer `before`. -1 is before the first. */
int layer_of(const struct ggml_tensor *node, int before);
/* A copy of all its bytes, from any back end. The caller frees it. */
void *fetch(const struct ggml_tensor *tensor);

/* The baseline's process writes to the arm's. Each ends, with status 3, when the other has. In a
 * process that is not connected, what is put goes nowhere. With the order `one_way`, the baseline
 * writes to a file, and has ended before the arm starts. */
void connect_pair(const char *folder, bool is_baseline);
void put(const void *data, size_t bytes);
void send_all(void);
void get(void *data, size_t bytes);
uint64_t smaller_of_both(uint64_t ours);
bool is_equal_in_both(uint64_t ours);
uint64_t hash_of(const void *data, size_t bytes);
void end_batch(void);
extern int last_position; /* Of a token in the batch that is being computed. */

/* One JSON object a line, in the file of this side. */
void open_events(const char *folder, bool is_baseline);
void cannot_write(void);
void event(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t bytes);

#pragma GCC visibility pop
