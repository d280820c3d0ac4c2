/* Standing in for the functions of llama.h whose arguments we need not understand.
 *
 * The order `work` names a folder. Its work.txt tells what the program really did:
 *
 *   clear                      the context was emptied, as it is before each repetition
 *   graph TOKENS NANOSECONDS   a graph was computed, on any back end
 *   wait NANOSECONDS           the program waited for a device to finish that graph
 *   type NAME                  with the order `types`: the CPU has computed with this type
 */
#include "hook.h"

enum { BUFFER_BYTES = 1 << 20 };

/* It is passed on as it came. This is larger than the struct of any commit, and the rest is unused. */
struct any_batch {
    void *words[12];
};

THEIRS int32_t llama_decode(struct llama_context *context, struct any_batch batch);
THEIRS int32_t llama_process(struct llama_context *context, int type, void *batch);
THEIRS void llama_synchronize(struct llama_context *context);
THEIRS void llama_free(struct llama_context *context);
THEIRS void llama_memory_clear(void *memory, bool data);
THEIRS void llama_kv_self_clear(struct llama_context *context);
THEIRS void llama_kv_cache_clear(struct llama_context *context);

int clearings;
int64_t tokens_computed;
void (*before_batch)(struct llama_context *context, bool extended);

/* Nothing is written while the clock runs: the program's exit does that. */
FILE *work(void) {
    static FILE *file;
    static char buffer[BUFFER_BYTES];
    if (!file && order("work")) {
        setvbuf(file = open_in(order("work"), "work.txt", "w"), buffer, _IOFBF, sizeof buffer);
    }
    return file;
}

/* The context that may still be at work on a device. */
static struct llama_context *busy;

static void between_batches(struct llama_context *next) {
    if (turn_is_over()) {
        if (busy) llama_synchronize(busy);
        end_turn();
    }
    busy = next;
    start_batch();
}

int32_t OURS(llama_decode)(struct llama_context *context, struct any_batch batch) {
    static __typeof__(&llama_decode) real;
    if (!real) real = ORIGINAL(llama_decode);
    if (before_batch) before_batch(context, false);
    between_batches(context);
    return real(context, batch);
}
STAND_IN(llama_decode);

int32_t OURS(llama_process)(struct llama_context *context, int type, void *batch) {
    static __typeof__(&llama_process) real;
    if (!real) real = ORIGINAL(llama_process);
    if (before_batch) before_batch(context, true);
    between_batches(context);
    return real(context, type, batch);
}
STAND_IN(llama_process);

void OURS(llama_synchronize)(struct llama_context *context) {
    static __typeof__(&llama_synchronize) real;
    if (!real) real = ORIGINAL(llama_synchronize);
    long long began = now(CLOCK_MONOTONIC);
    real(context);
    if (work()) fprintf(work(), "wait %lld\n", now(CLOCK_MONOTONIC) - began);
    if (busy == context) busy = NULL;
    finish_batches();
}
STAND_IN(llama_synchronize);

/* The last step ends where the program has its result. */
void OURS(llama_free)(struct llama_context *context) {
    if (busy == context) busy = NULL;
    end_step(true);
    ORIGINAL(llama_free)(context);
}
STAND_IN(llama_free);

/* In some commits, an older name calls a newer one. */
static int names_entered;

static void note_clearing(void) {
    if (names_entered) return;
    clearings++;
    if (work()) fputs("clear\n", work());
}

void OURS(llama_memory_clear)(void *memory, bool data) {
    static __typeof__(&llama_memory_clear) real;
    if (!real) real = ORIGINAL(llama_memory_clear);
    real(memory, data);
    note_clearing();
}
STAND_IN(llama_memory_clear);

static void clear_by(void (*real)(struct llama_context *), struct llama_context *context) {
    names_entered++;
    real(context);
    names_entered--;
    note_clearing();
}

void OURS(llama_kv_self_clear)(struct llama_context *context) {
    clear_by(ORIGINAL(llama_kv_self_clear), context);
}
STAND_IN(llama_kv_self_clear);

void OURS(llama_kv_cache_clear)(struct llama_context *context) {
    clear_by(ORIGINAL(llama_kv_cache_clear), context);
}
STAND_IN(llama_kv_cache_clear);
