/* A depth is computed once for each arm, and not in every round.
 *
 * llama-bench fills the context, saves it, and loads it again for each repetition. The first process
 * writes that state to the file that the order `depth` names. Later ones skip the filling, and load
 * the file.
 */
#include <stdlib.h>

#include "hook.h"

/* Only ik_llama.cpp has the flags. A function without them does not see them. */
THEIRS size_t llama_state_seq_get_size(struct llama_context *context, int32_t sequence, uint32_t flags);
THEIRS size_t llama_state_seq_get_data(struct llama_context *context, uint8_t *data, size_t room,
                                       int32_t sequence, uint32_t flags);
THEIRS size_t llama_state_seq_set_data(struct llama_context *context, const uint8_t *data,
                                       size_t bytes, int32_t sequence, uint32_t flags);

static bool skipped, saved;

size_t state_bytes(struct llama_context *context) { return llama_state_seq_get_size(context, 0, 0); }

size_t save_state(struct llama_context *context, uint8_t *data, size_t room) {
    return llama_state_seq_get_data(context, data, room, 0, 0);
}

size_t load_state(struct llama_context *context, const uint8_t *data, size_t bytes) {
    return llama_state_seq_set_data(context, data, bytes, 0, 0);
}

/* Only the next layer can skip a graph. */
static FILE *open_file(const char *mode) {
    return before_batch && order("depth") ? fopen(order("depth"), mode) : NULL;
}

/* The file starts with how often the context had been cleared when the filling began. */
bool depth_is_stored(void) {
    static int before = -1;
    static bool looked;
    FILE *file = looked ? NULL : open_file("r");
    looked = true;
    if (file && fread(&before, sizeof before, 1, file) != 1) before = -1;
    if (file) fclose(file);
    return skipped = before >= 0 && clearings >= before && !saved;
}

size_t OURS(llama_state_seq_get_data)(struct llama_context *context, uint8_t *data, size_t room,
                                      int32_t sequence, uint32_t flags) {
    __typeof__(&llama_state_seq_get_data) real = ORIGINAL(llama_state_seq_get_data);
    FILE *file = saved ? NULL : open_file(skipped ? "r" : "w");
    bool loading = skipped && !saved;
    saved = true;
    if (loading) {
        size_t bytes = file && !fseek(file, sizeof(int), SEEK_SET) ? fread(data, 1, room, file) : 0;
        if (!bytes || !llama_state_seq_set_data(context, data, bytes, sequence, flags)) {
            fputs("llama-assay's hook cannot load the depth that it stored\n", stderr);
            exit(1);
        }
        fclose(file);
        return bytes;
    }
    size_t bytes = real(context, data, room, sequence, flags);
    if (file) {
        bool whole = fwrite(&clearings, sizeof(int), 1, file) && fwrite(data, bytes, 1, file);
        if (fclose(file) || !whole) remove(order("depth"));
    }
    return bytes;
}
STAND_IN(llama_state_seq_get_data);
