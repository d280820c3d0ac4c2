/* The graph hook: a library that is preloaded into an unmodified build of llama.cpp.
 *
 * orders.c reads what it is to do. graph.c stands between two operations of a graph, and tells an
 * observer. pairing.c is the observer that compares one build's results with another's. script.c
 * takes over from the program, and runs the batches that are to be checked. sampling.c checks a
 * program that generates text. steps.c times a program instead, with the help of clocks.c and
 * depth.c. work.c counts its tokens.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "ggml.h"

struct ggml_type_traits_cpu;

#pragma GCC visibility push(hidden)

/* The first two fields of ggml's own struct, whose header takes longer to compile than we do. */
struct thread {
    int number, count;
};

struct observer {
    void (*begin)(struct ggml_cgraph *graph);
    /* Nodes from..to-1 are complete, and all threads wait. Fused nodes come in one call. */
    void (*finished)(int from, int to);
    void (*end)(void);
};

extern const struct observer *observer; /* With none, the hook only passes calls on. */
extern bool skipping; /* Then the CPU computes no graph. */
extern const struct observer sender, receiver;

/* A function of ours named OURS(f) stands in for f, once STAND_IN(f) follows it. Linux's loader goes
 * by the name. That of macOS goes by a table, and leaves our own calls to f alone. */
#define JOIN(one, other) one##other
#define TEXT(name) #name
#ifdef __APPLE__
#define OURS(name) JOIN(llama_assay_, name)
#define ORIGINAL(name) (&name)
#define STAND_IN(name)                                                                \
    __attribute__((used, section("__DATA,__interpose"))) static const void *const JOIN( \
        pair_of_, name)[2] = {(const void *) OURS(name), (const void *) name}
#else
#define OURS(name) name
#define ORIGINAL(name) ((__typeof__(&name)) original(TEXT(name), __builtin_return_address(0)))
#define STAND_IN(name) __typeof__(name) OURS(name)
#endif
/* `caller` is an address in the library that called us. */
void *original(const char *name, void *caller);
bool is_computed(const struct ggml_tensor *node);
/* SET_ROWS stands for its whole cache, and has computed only the rows that it was given. */
const struct ggml_tensor *shape_of(const struct ggml_tensor *node);
/* That of its weights or its keys, if it has any. */
enum ggml_type type_of(const struct ggml_tensor *node);

/* The value of an order, or NULL. */
const char *order(const char *name);
/* It ends the process if the file cannot be opened. */
FILE *open_in(const char *folder, const char *name, const char *mode);

extern int clearings, graphs_computed;
extern int64_t tokens_computed;
/* The batch's tokens, if this node looks them up. */
const struct ggml_tensor *tokens_of(const struct ggml_tensor *node);
typedef const struct ggml_type_traits_cpu *(*traits_t)(enum ggml_type);
void note_types(struct ggml_cgraph *graph, traits_t traits);

struct ggml_cplan;
typedef enum ggml_status (*compute_t)(struct ggml_cgraph *, struct ggml_cplan *);
extern bool stepping;
void begin_steps(void);
void start_node(const struct thread *thread, const struct ggml_tensor *node);
enum ggml_status compute_in_steps(compute_t real, struct ggml_cgraph *graph, struct ggml_cplan *plan);
bool depth_is_stored(int graph);

struct lost {
    int64_t most, all;
};

int64_t now(clockid_t clock);
void name_thread(int number);
void mark_threads(int working);
struct lost lost_since_mark(void);

/* The baseline's process writes to the arm's. Each ends, with status 3, when the other has. In a
 * process that is not connected, what is put goes nowhere. */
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
