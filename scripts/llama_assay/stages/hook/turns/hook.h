/* The hook: a library that is preloaded into an unmodified build of llama.cpp. It has three layers,
 * a folder each, and a build gets as many as fit it.
 *
 *   turns/    needs no header. It stands in for a few functions of llama.h, to time a program in steps.
 *   graphs/   needs the public headers. It counts each graph's tokens, and compares two builds' results.
 *   cpu/      needs private functions of the CPU's. It sees each operation without cutting a fusion.
 *
 * In this layer, orders.c reads what the hook is to do, and calls.c has the stand-ins. steps.c times
 * the program, with the help of clocks.c and depth.c. batches.c stops one that times itself.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

struct llama_context;

#pragma GCC visibility push(hidden)

/* A function of ours named OURS(f) stands in for f, once STAND_IN(f) follows it. Linux's loader goes
 * by the name. That of macOS goes by a table, and leaves our own calls to f alone. THEIRS declares
 * an f that a build may lack. */
#define JOIN(one, other) one##other
#define TEXT(name) #name
#ifdef __APPLE__
#define THEIRS __attribute__((weak_import))
#define OURS(name) JOIN(llama_assay_, name)
#define ORIGINAL(name) (&name)
#define STAND_IN(name)                                                                \
    __attribute__((used, section("__DATA,__interpose"))) static const void *const JOIN( \
        pair_of_, name)[2] = {(const void *) OURS(name), (const void *) name}
#else
#define THEIRS
#define OURS(name) name
#define ORIGINAL(name) ((__typeof__(&name)) original(TEXT(name), __builtin_return_address(0)))
#define STAND_IN(name) __typeof__(name) OURS(name)
#endif
/* `caller` is an address in the library that called us. */
void *original(const char *name, void *caller);

/* The value of an order, or NULL. */
const char *order(const char *name);
/* It ends the process if the file cannot be opened. */
FILE *open_in(const char *folder, const char *name, const char *mode);

/* The file of the order `work`, or NULL. */
FILE *work(void);
extern int clearings;
extern int64_t tokens_computed;
/* The next layer's, if there is one. `extended` tells llama_process from llama_decode. */
extern void (*before_batch)(struct llama_context *context, bool extended);

/* Sequence 0 of a context. */
size_t state_bytes(struct llama_context *context);
size_t save_state(struct llama_context *context, uint8_t *data, size_t room);
size_t load_state(struct llama_context *context, const uint8_t *data, size_t bytes);
/* Whether the next graph only fills a depth that an earlier process has stored. */
bool depth_is_stored(void);

struct lost {
    int64_t most, all;
};

enum { MOST_KINDS = 4096, BETWEEN_GRAPHS = 0 };
/* Where a step may end. */
extern enum stops { NO_STOPS, AT_BATCHES, AT_NODES } stops;
extern struct step {
    int64_t since, of_kind[MOST_KINDS];
    struct lost lost;
} step;
void begin_steps(void);
void give_up_steps(void);
void note_device(void);
/* The time since the clock was last read goes to this kind of work. */
void count_as(int kind);
/* It goes to none, since it has been our own work. */
void resume_clock(void);
void end_step(bool last);
void start_batch(void);
/* Of the memory of the fullest GPU. 1 where that is not known, and 0 without a GPU. */
double share_of_a_device(void);
void finish_batches(void);

void begin_turns(void);
/* To be asked before each batch. Any device has to be idle when the turn ends. */
bool turn_is_over(void);
void end_turn(void);

int64_t now(clockid_t clock);
/* For threads that are known to work all the time. */
void name_thread(int number);
void mark_threads(int working);
struct lost lost_since_mark(void);
/* For a process whose threads we know nothing of. */
void mark_process(void);
struct lost lost_by_process(void);

#pragma GCC visibility pop
