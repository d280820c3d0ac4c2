// In a build with line counters: which of those in the changed functions, and in their callers, a case has moved.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "harness.h"

static const volatile uint64_t **counters;
static uint64_t *seen;
static bool *is_callers;
static size_t count;

// A line has a library, a symbol that it exports, how far the counters lie from that, their number,
// and 1 if they are a caller's. For the library `-`, the symbol is the key of a GPU's kernel.
void watch_counters(const char *list) {
    FILE *file = fopen(list, "r");
    if (!file) fail("cannot read", list);
    char library[256], symbol[4096];
    long long distance, more, of_caller;
    while (fscanf(file, "%255s %4095s %lld %lld %lld", library, symbol, &distance, &more, &of_caller) == 5) {
        void *loaded = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
        const char *(*of_kernel)(const char *) = is(library, "-") ? dlsym(RTLD_DEFAULT, "llama_assay_counter") : NULL;
        const char *anchor = of_kernel ? of_kernel(symbol) : loaded ? dlsym(loaded, symbol) : NULL;
        counters = realloc(counters, (count + more) * sizeof *counters), seen = realloc(seen, (count + more) * sizeof *seen);
        is_callers = realloc(is_callers, (count + more) * sizeof *is_callers);
        for (long long n = 0; n < more && anchor; n++, count++)
            is_callers[count] = of_caller, seen[count] = *(counters[count] = (const uint64_t *) (anchor + distance) + n);
    }
    fclose(file);
}

void report_counters(FILE *out) {
    const char *comma = "";
    fputs("\"counters\":[", out);
    for (size_t n = 0; n < count; n++)
        if (seen[n] != *counters[n]) fprintf(out, "%s%s%zu", comma, is_callers[n] ? "-" : "", n + 1), comma = ",", seen[n] = *counters[n];
    fputs("]", out);
}
