/* engine [THREADS [BACKEND]]: each thread enters kernel_row 20000 times and kernel_block 7. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

int speed(void);
void kernel_row(long), kernel_block(long), kernel_unused(long);

static __attribute__((noinline)) void forbidden(void) { __asm__ volatile(".long 0"); }

static void *work(void *unused) {
    for (int i = 0; i < 20000; i++) kernel_row(1);
    for (int i = 0; i < 7; i++) kernel_block(i);
    return unused;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1;
    pthread_t threads[16];
    if (count > 16) kernel_unused(count);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    if (getenv("ILLEGAL")) forbidden();
    if (argc > 2) {
        /* As ggml does to score a back end before it takes it. */
        dlclose(dlopen(argv[2], RTLD_NOW));
        void (*late)(long) = (void (*)(long))dlsym(dlopen(argv[2], RTLD_NOW), "kernel_loaded_late");
        for (int i = 0; i < 5; i++) late(i);
    }
    if (getenv("DELEGATE") && system("true")) return 1;
    printf("speed=%d\n", speed());
    return 0;
}
