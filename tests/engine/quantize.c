/* Takes llama-quantize's IN OUT TYPE THREADS. For the type NOTHING it exits 0 and writes no file. */
#include <stdio.h>
#include <string.h>

int speed(void);

int main(int argc, char **argv) {
    const char *type = argv[argc - 2];
    if (!strcmp(type, "NOTHING")) return 0;
    return fprintf(fopen(argv[argc - 3], "w"), "%s by %d\n", type, speed()) < 0;
}
