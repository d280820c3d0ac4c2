// Prints, for each layer, the experts that a model chooses for 128 random tokens, as llama-bench's are.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"

enum { TOKENS = 128 };

static bool print_choice(struct ggml_tensor *node, bool asking, void *unused) {
    bool is_choice = !strncmp(node->name, "ffn_moe_topk", 12) && !strchr(node->name, '(');
    if (asking) return is_choice;
    for (int n = 0; n < node->ne[0] * node->ne[1] && node->ne[1] == TOKENS; n++) {
        const char *row = (char *) node->data + n / node->ne[0] * node->nb[1];
        printf("%d ", ((int32_t *) row)[n % node->ne[0]]);
    }
    return puts("") >= 0;
}

int main(int count, char **words) {
    struct llama_model *model = llama_model_load_from_file(words[1], llama_model_default_params());
    struct llama_context_params settings = llama_context_default_params();
    settings.cb_eval = print_choice;
    settings.n_threads_batch = 2;
    llama_token tokens[TOKENS];
    for (int n = 0; n < TOKENS; n++) tokens[n] = rand() % llama_vocab_n_tokens(llama_model_get_vocab(model));
    return llama_decode(llama_init_from_model(model, settings), llama_batch_get_one(tokens, TOKENS));
}
