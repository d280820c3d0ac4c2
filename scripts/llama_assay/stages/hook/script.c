/* Taking over from the program at its first batch, when it has loaded the model and has made a
 * context with all its settings. So the check needs no translation of any program's flags.
 *
 * LLAMA_ASSAY_PAIR names a folder with the script, and LLAMA_ASSAY_SIDE is baseline or arm.
 *
 *   context LENGTH SEQUENCES UNIFIED   a new one with the program's settings; -1 keeps its own
 *   threads COUNT                      0 for the program's own
 *   depth TOKENS                       empty the context, and load the baseline's for so many tokens
 *   batch TIMES OUTPUTS TOKENS...      the tokens of each sequence, with logits for the last few
 *   drop SEQUENCE
 *   reload                             save the context, and load it again
 *
 * The script runs twice: with nothing between the operations, to compare logits, and then paired.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook.h"
#include "names.h"

enum { MOST_CONTEXTS = 16, MOST_SEQUENCES = 64, MOST_DEPTHS = 64, MOST_TEXT = 1 << 16 };

static struct {
    struct llama_context *context;
    struct llama_context_params settings;
} made[MOST_CONTEXTS];
static int made_count;

static struct {
    int tokens;
    size_t bytes;
    uint8_t *data;
} depths[MOST_DEPTHS];
static int depth_count;

int last_position;

static bool running, is_baseline, embeds, ranks;
static struct llama_model *model;
static struct llama_context *context;
static struct llama_context_params settings;
static llama_token text[MOST_TEXT];
static int text_length, vocabulary, lengths[MOST_SEQUENCES], paired_size;
static double divergence;
static int scored, unlike, agreeing;

static void give_up(const char *why) {
    event("\"refused\": \"%s\"", why);
    _exit(0);
}

static void read_text(const char *folder) {
    static char words[MOST_TEXT / 2];
    char path[4096];
    snprintf(path, sizeof path, "%s/text.txt", folder);
    int bytes = fread(words, 1, sizeof words, fopen(path, "r"));
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    vocabulary = llama_vocab_n_tokens(vocab);
    if (llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_NONE) {
        text_length = llama_tokenize(vocab, words, bytes, text, MOST_TEXT, true, false);
    }
    for (text_length = text_length > 0 ? text_length : 0; text_length < 64; text_length++) {
        text[text_length] = (text_length + 1) * 7919 % vocabulary;
    }
}

static double log_sum(const float *logits) {
    double most = -INFINITY, sum = 0;
    for (int n = 0; n < vocabulary; n++) most = logits[n] > most ? logits[n] : most;
    for (int n = 0; n < vocabulary; n++) sum += expf(logits[n] - most);
    return most + log(sum);
}

static void score(const float *ours) {
    static float *theirs;
    size_t bytes = vocabulary * sizeof(float);
    if (is_baseline) return put(ours, bytes);
    get(theirs = theirs ? theirs : allocate(bytes), bytes);
    scored++;
    int our_top = 0, their_top = 0;
    if (memcmp(ours, theirs, bytes)) {
        double our_sum = log_sum(ours), their_sum = log_sum(theirs);
        for (int n = 0; n < vocabulary; n++) {
            double likely = expf(theirs[n] - their_sum);
            divergence += likely ? likely * (theirs[n] - their_sum - ours[n] + our_sum) : 0;
            our_top = ours[n] > ours[our_top] ? n : our_top;
            their_top = theirs[n] > theirs[their_top] ? n : their_top;
        }
        unlike++;
    }
    agreeing += our_top == their_top;
}

/* For a model that gives no logits, the squared difference over the squared size stands in. */
static void score_embedding(const float *ours) {
    static float *theirs;
    int width = llama_model_n_embd(model);
    if (!ours) give_up("it gives neither logits nor embeddings");
    if (is_baseline) return put(ours, width * sizeof(float));
    get(theirs = theirs ? theirs : allocate(width * sizeof(float)), width * sizeof(float));
    double apart = 0, size = 1e-30;
    for (int n = 0; n < width; n++) {
        apart += (double) (ours[n] - theirs[n]) * (ours[n] - theirs[n]);
        size += (double) theirs[n] * theirs[n];
    }
    scored++;
    agreeing++;
    unlike += apart != 0;
    divergence += apart / size;
}

static void decode(struct llama_batch *batch) {
    last_position = batch->pos[batch->n_tokens - 1];
    if (llama_decode(context, *batch)) give_up("llama_decode fails");
    llama_synchronize(context);
    end_batch();
    for (int n = 0; n < batch->n_tokens && !observer; n++) {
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
    int most = observer ? paired_size : (int) llama_n_batch(context);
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
    if (!llama_state_seq_set_data(context, depths[saved].data, depths[saved].bytes, 0)) {
        give_up("unshared");
    }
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
    if (depth_count == MOST_DEPTHS) give_up("unshared");
    size_t bytes;
    uint8_t *data;
    if (is_baseline) {
        feed((int[]) {tokens - lengths[0]}, 1, 0);
        bytes = llama_state_seq_get_size(context, 0);
        llama_state_seq_get_data(context, data = allocate(bytes), bytes, 0);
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
    uint32_t micro = llama_n_ubatch(context), least = smaller_of_both(micro);
    bool alike = smaller_of_both(micro == least);
    paired_size = smaller_of_both(alike ? llama_n_batch(context) : least);
    if (!smaller_of_both(paired_size == (int) llama_n_batch(context))) event("\"recut\": true");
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
        llama_set_n_threads(context, numbers[0] ? numbers[0] : settings.n_threads,
                            numbers[0] ? numbers[0] : settings.n_threads_batch);
    } else if (!strcmp(word, "depth")) {
        set_depth(numbers[0]);
    } else if (!strcmp(word, "reload")) {
        size_t bytes = llama_state_seq_get_size(context, 0);
        uint8_t *data = allocate(bytes);
        llama_state_seq_get_data(context, data, bytes, 0);
        llama_memory_clear(llama_get_memory(context), true);
        if (!llama_state_seq_set_data(context, data, bytes, 0)) give_up("it cannot load its own state");
        free(data);
    } else if (!strcmp(word, "drop")) {
        llama_memory_seq_rm(llama_get_memory(context), numbers[0], -1, -1);
        lengths[numbers[0]] = 0;
    } else {
        for (int n = 0; n < numbers[0]; n++) feed(numbers + 2, count - 2, numbers[1]);
    }
}

static void run_script(const char *folder, bool paired) {
    char path[4096], line[1024];
    snprintf(path, sizeof path, "%s/script.txt", folder);
    FILE *script = fopen(path, "r");
    for (int number = 0; fgets(line, sizeof line, script); number++) {
        event("\"line\": %d, \"paired\": %s", number, paired ? "true" : "false");
        observer = !paired || strncmp(line, "batch", 5) ? NULL : is_baseline ? &sender : &receiver;
        divergence = scored = unlike = agreeing = 0;
        run_line(line);
        put(NULL, 0);
        if (scored) {
            char number[32];
            snprintf(number, sizeof number, "%.6e", divergence);
            event("\"scored\": %d, \"unlike\": %d, \"agreeing\": %d, \"divergence\": %s", scored,
                  unlike, agreeing, isfinite(divergence) ? number : "Infinity");
        }
    }
    fclose(script);
}

static void take_over(struct llama_context *its_own) {
    const char *folder = getenv("LLAMA_ASSAY_PAIR");
    if (running || !folder) return;
    running = true;
    is_baseline = !strcmp(getenv("LLAMA_ASSAY_SIDE"), "baseline");
    connect_pair(folder, is_baseline);
    int newest = made_count - 1;
    while (newest >= 0 && made[newest % MOST_CONTEXTS].context != its_own) newest--;
    if (newest < 0) give_up("the hook did not see its context being made");
    settings = made[newest % MOST_CONTEXTS].settings;
    settings.n_threads = llama_n_threads(its_own);
    settings.n_threads_batch = llama_n_threads_batch(its_own);
    model = (struct llama_model *) llama_get_model(context = its_own);
    if (llama_model_has_encoder(model)) give_up("it has an encoder of its own");
    embeds = settings.embeddings || !llama_get_memory(its_own);
    ranks = llama_pooling_type(its_own) == LLAMA_POOLING_TYPE_RANK;
    read_text(folder);
    run_script(folder, false);
    if (!getenv("LLAMA_ASSAY_LOGITS_ONLY")) run_script(folder, true);
    event("\"done\": true");
    _exit(0);
}

struct llama_context *OURS(llama_init_from_model)(struct llama_model *from,
                                                  struct llama_context_params wanted) {
    __typeof__(&llama_init_from_model) real = ORIGINAL(llama_init_from_model);
    int place = made_count++ % MOST_CONTEXTS;
    made[place].settings = wanted;
    return made[place].context = real(from, wanted);
}
STAND_IN(llama_init_from_model);

int32_t OURS(llama_decode)(struct llama_context *its_own, struct llama_batch batch) {
    static __typeof__(&llama_decode) real;
    if (!real) real = ORIGINAL(llama_decode);
    take_over(its_own);
    return real(its_own, batch);
}
STAND_IN(llama_decode);

#ifdef HAS_PROCESS
int32_t OURS(llama_process)(struct llama_context *its_own, enum llama_process_type type,
                            struct llama_batch_ext *batch) {
    static __typeof__(&llama_process) real;
    if (!real) real = ORIGINAL(llama_process);
    take_over(its_own);
    return real(its_own, type, batch);
}
STAND_IN(llama_process);
#endif
