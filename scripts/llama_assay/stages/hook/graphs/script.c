/* Taking over from the program at its first batch, when it has loaded the model and has made a
 * context with all its settings. So the check needs no translation of any program's flags.
 *
 * The order `script` names a folder with the script, and `side` is baseline, arm or alone.
 *
 *   context LENGTH SEQUENCES UNIFIED   a new one with the program's settings; -1 keeps its own
 *   threads COUNT                      0 for the program's own
 *   depth TOKENS                       empty the context, and load the baseline's for so many tokens
 *   batch TIMES OUTPUTS TOKENS...      the tokens of each sequence, with logits for the last few
 *   drop SEQUENCE
 *   reload                             save the context, and load it again
 *
 * The script first runs with nothing between the operations, to compare logits. That is all for a side
 * that is alone. Then it runs paired. Where that has to cut the graphs, it runs paired twice: cut at
 * each node, and cut only where no fusion is. If a run that is cut in that way gives the logits of the
 * first, the kernels that have been compared are those that a user gets.
 *
 * With the order `rounding`, only the logits are compared, and the arm's results are rounded otherwise.
 *
 * With the order `leave`, the program ends at its first batch after so many tokens.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "names.h"
#include "values.h"

enum { MOST_CONTEXTS = 16, MOST_SEQUENCES = 64, MOST_DEPTHS = 64, MOST_TEXT = 1 << 16 };
enum { MOST_LINES = 4096 };

static struct {
    struct llama_context *context;
    struct llama_context_params settings;
    ggml_threadpool_t pools[2];
} made[MOST_CONTEXTS];
static int made_count;

static struct {
    int tokens;
    size_t bytes;
    uint8_t *data;
} depths[MOST_DEPTHS];
static int depth_count;

int last_position;

static bool running, filling, is_baseline, embeds, ranks, by_process;
static ggml_threadpool_t pools[2];
static struct llama_model *model;
static struct llama_context *context;
static struct llama_context_params settings;
static llama_token text[MOST_TEXT];
static int text_length, vocabulary, lengths[MOST_SEQUENCES], paired_size;
static struct score of_line;
static enum pass { PLAIN, CUT, PAIRED } pass;
static uint64_t hashes[PAIRED][MOST_LINES], *hash_of_line;

static void give_up(const char *why) {
    event("\"refused\": \"%s\"", why);
    _exit(0);
}

static void give_up_sharing(void) {
    event("\"unshared\": true");
    give_up("it cannot load the baseline's context");
}

static void read_text(const char *folder) {
    static char words[MOST_TEXT / 2];
    int bytes = fread(words, 1, sizeof words, open_in(folder, "text.txt", "r"));
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    vocabulary = llama_vocab_n_tokens(vocab);
    if (llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_NONE) {
        text_length = llama_tokenize(vocab, words, bytes, text, MOST_TEXT, true, false);
    }
    for (text_length = text_length > 0 ? text_length : 0; text_length < 64; text_length++) {
        text[text_length] = (text_length + 1) * 7919 % vocabulary;
    }
}

/* Returns whether these results are to be compared with the other side's. */
static bool remember(const float *ours, int count) {
    *hash_of_line = *hash_of_line * 3 + hash_of(ours, count * sizeof *ours);
    return pass == PLAIN;
}

static void score(const float *ours) {
    static float *theirs;
    size_t bytes = vocabulary * sizeof(float);
    if (!remember(ours, vocabulary)) return;
    if (is_baseline) return put(ours, bytes);
    get(theirs = theirs ? theirs : allocate(bytes), bytes);
    add_score(&of_line, ours, theirs, vocabulary);
}

/* For a model that gives no logits, the squared difference over the squared size stands in. */
static void score_embedding(const float *ours) {
    static float *theirs;
    int width = llama_model_n_embd(model);
    if (!ours) give_up("it gives neither logits nor embeddings");
    if (!remember(ours, width)) return;
    if (is_baseline) return put(ours, width * sizeof(float));
    get(theirs = theirs ? theirs : allocate(width * sizeof(float)), width * sizeof(float));
    double apart = 0, size = 1e-30;
    for (int n = 0; n < width; n++) {
        apart += (double) (ours[n] - theirs[n]) * (ours[n] - theirs[n]);
        size += (double) theirs[n] * theirs[n];
    }
    of_line.scored++;
    of_line.agreeing++;
    of_line.unlike += apart != 0;
    of_line.divergence += apart / size;
}

/* By the call that the program itself uses. */
static int32_t compute(const struct llama_batch *batch) {
#ifdef HAS_PROCESS
    if (by_process) {
        struct llama_batch_ext *same = llama_batch_ext_init(context);
        for (int n = 0; n < batch->n_tokens; n++) {
            int32_t place = llama_batch_ext_add_token(same, batch->seq_id[n][0], batch->token[n]);
            llama_batch_ext_set_pos(same, place, &batch->pos[n]);
            llama_batch_ext_set_output_logits(same, place, batch->logits[n]);
        }
        int32_t status = llama_process(context, LLAMA_PROCESS_TYPE_DECODE, same);
        llama_batch_ext_free(same);
        return status;
    }
#endif
    return llama_decode(context, *batch);
}

static void decode(struct llama_batch *batch) {
    last_position = batch->pos[batch->n_tokens - 1];
    if (compute(batch)) give_up("llama_decode fails");
    llama_synchronize(context);
    end_batch();
    for (int n = 0; n < batch->n_tokens && pass != PAIRED && !filling; n++) {
        if (!embeds && batch->logits[n]) score(llama_get_logits_ith(context, n));
        if (embeds && llama_pooling_type(context) == LLAMA_POOLING_TYPE_NONE) {
            score_embedding(llama_get_embeddings_ith(context, n));
        } else if (embeds && batch->logits[n]) {
            score_embedding(llama_get_embeddings_seq(context, batch->seq_id[n][0]));
        }
    }
    batch->n_tokens = 0;
}

static void feed(const int *tokens, int sequences, int outputs) {
    /* Graphs pair only where both sides cut a batch alike. */
    int most = pass == PAIRED && observer ? paired_size : (int) llama_n_batch(context);
    /* An encoder takes no more than one micro-batch at a time. */
    if (embeds && most > (int) llama_n_ubatch(context)) most = llama_n_ubatch(context);
    struct llama_batch batch = llama_batch_init(most, 0, 1);
    for (int sequence = 0; sequence < sequences; sequence++) {
        for (int left = tokens[sequence]; left > 0; left--) {
            int n = batch.n_tokens++, position = lengths[sequence]++;
            batch.token[n] = text[(position ? position + 97 * sequence : 0) % text_length];
            batch.pos[n] = position;
            batch.n_seq_id[n] = 1;
            batch.seq_id[n][0] = sequence;
            batch.logits[n] = embeds || left <= outputs;
            if (batch.n_tokens == most) decode(&batch);
        }
    }
    if (batch.n_tokens) decode(&batch);
    llama_batch_free(batch);
}

static void load_depth(int saved) {
    if (!load_state(context, depths[saved].data, depths[saved].bytes)) give_up_sharing();
    lengths[0] = depths[saved].tokens;
}

/* Only the baseline computes a depth, once, and from the deepest that it already has. */
static void set_depth(int tokens) {
    llama_memory_clear(llama_get_memory(context), true);
    memset(lengths, 0, sizeof lengths);
    int best = -1;
    for (int n = 0; n < depth_count; n++) {
        bool deeper = best < 0 || depths[n].tokens > depths[best].tokens;
        if (deeper && depths[n].tokens <= tokens) best = n;
    }
    if (best >= 0) load_depth(best);
    if (lengths[0] == tokens) return;
    if (depth_count == MOST_DEPTHS) give_up_sharing();
    size_t bytes;
    uint8_t *data;
    if (is_baseline) {
        /* An arm loads this depth and computes none of it, so its counters must not see it. */
        skipping = !strcmp(order("side"), "alone");
        filling = true;
        feed((int[]) {tokens - lengths[0]}, 1, 0);
        skipping = filling = false;
        bytes = state_bytes(context);
        save_state(context, data = allocate(bytes), bytes);
        put(&bytes, sizeof bytes);
        put(data, bytes);
    } else {
        get(&bytes, sizeof bytes);
        get(data = allocate(bytes), bytes);
    }
    depths[depth_count].tokens = tokens;
    depths[depth_count].bytes = bytes;
    depths[depth_count++].data = data;
    set_depth(tokens);
}

/* The program's own threads are those of its own pool. */
static void set_threads(int count) {
    llama_set_n_threads(context, count ? count : settings.n_threads,
                        count ? count : settings.n_threads_batch);
#ifdef HAS_THREADPOOL
    if (pools[0]) llama_attach_threadpool(context, count ? NULL : pools[0], count ? NULL : pools[1]);
#endif
}

static void new_context(int length, int sequences, int unified) {
    struct llama_context_params wanted = settings;
    wanted.n_ctx = length * sequences;
    wanted.n_seq_max = sequences;
    wanted.embeddings = embeds;
    /* A ranking is one number, and not a row of the model's width. */
    if (embeds && ranks) wanted.pooling_type = LLAMA_POOLING_TYPE_NONE;
    /* With pooling, llama.cpp aborts unless the sequences divide its largest micro-batch. */
    if (embeds && sequences > 1 && wanted.n_ubatch >= (uint32_t) sequences) {
        uint32_t most = wanted.n_ubatch < wanted.n_ctx ? wanted.n_ubatch : wanted.n_ctx;
        wanted.n_batch = wanted.n_ubatch = most - most % sequences;
    }
#ifdef HAS_KV_UNIFIED
    if (unified >= 0) wanted.kv_unified = unified;
#endif
#ifdef HAS_OUTPUTS_MAX
    wanted.n_outputs_max = 0;
#endif
#ifdef HAS_OUTPUTS_MAX_PER_SEQ
    wanted.n_outputs_max_per_seq = 0;
#endif
#ifdef HAS_SAMPLERS
    wanted.n_samplers = 0;
#endif
    llama_free(context);
    if (!(context = llama_init_from_model(model, wanted))) give_up("it cannot make a context");
    memset(lengths, 0, sizeof lengths);
    set_threads(0);
    uint32_t micro = llama_n_ubatch(context), least = smaller_of_both(micro);
    bool alike = smaller_of_both(micro == least);
    paired_size = smaller_of_both(alike ? llama_n_batch(context) : least);
    if (!smaller_of_both(paired_size == (int) llama_n_batch(context))) event("\"other_batches\": true");
}

static void run_line(char *line) {
    int numbers[MOST_SEQUENCES + 2], count = 0;
    char *word = strtok(line, " \n");
    for (char *each; count < MOST_SEQUENCES + 2 && (each = strtok(NULL, " \n"));) {
        numbers[count++] = atoi(each);
    }
    if (!strcmp(word, "context")) {
        new_context(numbers[0], numbers[1], numbers[2]);
    } else if (!strcmp(word, "threads")) {
        set_threads(numbers[0]);
    } else if (!strcmp(word, "depth")) {
        set_depth(numbers[0]);
    } else if (!strcmp(word, "reload")) {
        size_t bytes = state_bytes(context);
        uint8_t *data = allocate(bytes);
        save_state(context, data, bytes);
        bool alike = is_equal_in_both(hash_of(data, bytes));
        if (pass == PAIRED && !alike) event("\"other_state\": true");
        llama_memory_clear(llama_get_memory(context), true);
        if (!load_state(context, data, bytes)) give_up("it cannot load its own state");
        free(data);
    } else if (!strcmp(word, "drop")) {
        llama_memory_seq_rm(llama_get_memory(context), numbers[0], -1, -1);
        lengths[numbers[0]] = 0;
    } else {
        for (int n = 0; n < numbers[0]; n++) feed(numbers + 2, count - 2, numbers[1]);
    }
}

static void run_script(const char *folder, enum pass which) {
    char line[1024];
    if (order("rounding") && !is_baseline) cutting = AT_EACH_NODE;
    const struct observer *observers[] = {cutting ? &rounder : NULL, &bystander,
                                          is_baseline ? &sender : &receiver};
    FILE *script = open_in(folder, "script.txt", "r");
    pass = which;
    for (int number = 0; fgets(line, sizeof line, script); number++) {
        event("\"line\": %d, \"paired\": %s", number, pass == PLAIN ? "false" : "true");
        observer = strncmp(line, "batch", 5) ? NULL : observers[pass];
        hash_of_line = &hashes[pass == CUT][number % MOST_LINES];
        of_line = (struct score) {0};
        run_line(line);
        send_all();
        if (of_line.scored) report_score(of_line);
    }
    fclose(script);
}

static int place_of(const struct llama_context *wanted) {
    int newest = made_count - 1;
    while (newest >= 0 && made[newest % MOST_CONTEXTS].context != wanted) newest--;
    return newest < 0 ? -1 : newest % MOST_CONTEXTS;
}

/* As the program would, so that line counters see that too, and are written. */
static void leave(struct llama_context *last) {
    struct llama_model *its_model = (struct llama_model *) llama_get_model(last);
    int place = place_of(last);
    ggml_threadpool_t pool = running || place < 0 ? pools[0] : made[place].pools[0];
    void (*free_pool)(ggml_threadpool_t) = dlsym(RTLD_DEFAULT, "ggml_threadpool_free");
    llama_free(last);
    if (pool && free_pool) free_pool(pool);
    llama_model_free(its_model);
    exit(0);
}

static void run_paired(const char *folder) {
    cutting = smaller_of_both(all_seen_whole) ? UNCUT : AT_EACH_NODE;
    event("\"halves\": %d, \"cut\": %d", multiplies_halves, cutting);
    run_script(folder, PAIRED);
    if (!cutting) return;
    cutting = BEFORE_PRODUCTS;
    run_script(folder, CUT);
    event("\"fused\": %d", memcmp(hashes[PLAIN], hashes[CUT], sizeof *hashes) != 0);
    run_script(folder, PAIRED);
}

static void take_over(struct llama_context *its_own, bool extended) {
    if (order("leave") && tokens_computed >= atoi(order("leave"))) leave(its_own);
    const char *folder = order("script");
    if (running || !folder) return;
    running = true;
    by_process = extended;
    bool alone = !strcmp(order("side"), "alone");
    is_baseline = strcmp(order("side"), "arm");
    open_events(folder, is_baseline);
    if (!alone) connect_pair(folder, is_baseline);
    int place = place_of(its_own);
    if (place < 0) give_up("the hook did not see its context being made");
    settings = made[place].settings;
    memcpy(pools, made[place].pools, sizeof pools);
    settings.n_threads = llama_n_threads(its_own);
    settings.n_threads_batch = llama_n_threads_batch(its_own);
    model = (struct llama_model *) llama_get_model(context = its_own);
    if (llama_model_has_encoder(model)) give_up("it has an encoder of its own");
    embeds = settings.embeddings || !llama_get_memory(its_own);
    ranks = llama_pooling_type(its_own) == LLAMA_POOLING_TYPE_RANK;
    read_text(folder);
    run_script(folder, PLAIN);
    if (!alone && !order("rounding")) run_paired(folder);
    event("\"done\": true");
    if (alone) leave(context);
    _exit(0);
}

__attribute__((constructor)) static void await_batches(void) { before_batch = take_over; }

struct llama_context *OURS(llama_init_from_model)(struct llama_model *from,
                                                  struct llama_context_params wanted) {
    __typeof__(&llama_init_from_model) real = ORIGINAL(llama_init_from_model);
    int place = made_count++ % MOST_CONTEXTS;
    made[place].settings = wanted;
    made[place].pools[0] = NULL;
    return made[place].context = real(from, wanted);
}
STAND_IN(llama_init_from_model);

#ifdef HAS_THREADPOOL
void OURS(llama_attach_threadpool)(struct llama_context *its_own, ggml_threadpool_t pool,
                                   ggml_threadpool_t for_batches) {
    int place = place_of(its_own);
    if (place >= 0) made[place].pools[0] = pool, made[place].pools[1] = for_batches;
    ORIGINAL(llama_attach_threadpool)(its_own, pool, for_batches);
}
STAND_IN(llama_attach_threadpool);
#endif
