/* A depth is computed once for each arm, and not in every round.
 *
 * llama-bench fills the context, saves it, and loads it again for each repetition. The first process
 * writes that state to the file that the order `depth` names. Later ones skip the filling, and load
 * the file.
 */
#include <stdlib.h>

#include "hook.h"
#include "llama.h"

static bool skipped, saved;

static FILE *open_file(const char *mode) {
    return stepping && order("depth") ? fopen(order("depth"), mode) : NULL;
}

/* The file starts with how often the context had been cleared when the filling began. */
bool depth_is_stored(int graph) {
    static int before = -1;
    FILE *file = graph == 1 ? open_file("r") : NULL;
    if (file && fread(&before, sizeof before, 1, file) != 1) before = -1;
    if (file) fclose(file);
    return skipped = before >= 0 && clearings >= before && !saved;
}

size_t OURS(llama_state_seq_get_data)(struct llama_context *context, uint8_t *data, size_t room,
                                      llama_seq_id sequence) {
    __typeof__(&llama_state_seq_get_data) real = ORIGINAL(llama_state_seq_get_data);
    FILE *file = saved ? NULL : open_file(skipped ? "r" : "w");
    bool loading = skipped && !saved;
    saved = true;
    if (loading) {
        size_t bytes = file && !fseek(file, sizeof(int), SEEK_SET) ? fread(data, 1, room, file) : 0;
        if (!bytes || !llama_state_seq_set_data(context, data, bytes, sequence)) {
            fputs("llama-assay's hook cannot load the depth that it stored\n", stderr);
            exit(1);
        }
        fclose(file);
        return bytes;
    }
    size_t bytes = real(context, data, room, sequence);
    if (file) {
        bool whole = fwrite(&clearings, sizeof(int), 1, file) && fwrite(data, bytes, 1, file);
        if (fclose(file) || !whole) remove(order("depth"));
    }
    return bytes;
}
STAND_IN(llama_state_seq_get_data);
