/* Giving the arm's sampler the baseline's logits. Then rounding cannot change the text, and a text
 * that differs all the same is the fault of the sampler or of the program.
 *
 * The order `logits` names a folder, and `side` is baseline or arm. The baseline runs first, and
 * writes each row of logits that its program asks for. The arm reports how far its own row is from
 * that, and takes the baseline's.
 */
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "values.h"

static void follow(struct llama_context *context, float *ours) {
    static FILE *rows;
    bool is_baseline = !strcmp(order("side"), "baseline");
    if (!rows) {
        open_events(order("logits"), is_baseline);
        rows = open_in(order("logits"), "logits.bin", is_baseline ? "w" : "r");
    }
    int count = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context))), their_count;
    if (is_baseline) {
        fwrite(&count, sizeof count, 1, rows);
        fwrite(ours, sizeof(float), count, rows);
        if (fflush(rows) || ferror(rows)) cannot_write();
        return;
    }
    if (!fread(&their_count, sizeof count, 1, rows) || their_count != count) return;
    float *theirs = allocate(count * sizeof(float));
    if (fread(theirs, count * sizeof(float), 1, rows)) {
        struct score score = {0};
        add_score(&score, ours, theirs, count);
        report_score(score);
        memcpy(ours, theirs, count * sizeof(float));
    }
    free(theirs);
}

float *OURS(llama_get_logits_ith)(struct llama_context *context, int32_t place) {
    static __typeof__(&llama_get_logits_ith) real;
    static const float *last;
    static int last_graph;
    if (!real) real = ORIGINAL(llama_get_logits_ith);
    float *row = real(context, place);
    if (row && order("logits") && (row != last || graphs_computed != last_graph)) {
        last = row;
        last_graph = graphs_computed;
        follow(context, row);
    }
    return row;
}
STAND_IN(llama_get_logits_ith);
