/* How long other processes, or the hypervisor, kept the arm's threads from running. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook.h"

int64_t now(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

#ifdef __APPLE__
/* macOS does not tell how long a thread has queued, so no step is left out there. */
void name_thread(int number) {}
void mark_threads(int working) {}
struct lost lost_since_mark(void) { return (struct lost) {0}; }
void mark_process(void) {}
struct lost lost_by_process(void) { return (struct lost) {0}; }
#else
#include <sys/syscall.h>

enum { MOST_THREADS = 512 };

struct reading {
    int64_t ran, queued, sleeps;
};

static struct {
    pid_t id;
    clockid_t clock;
    struct reading mark;
} threads[MOST_THREADS];
static int count;
static int64_t marked, process_ran;

void name_thread(int number) {
    if (number >= MOST_THREADS) return;
    threads[number].id = syscall(SYS_gettid);
    pthread_getcpuclockid(pthread_self(), &threads[number].clock);
}

/* The number that follows some text in one of the kernel's files about a thread, or else -1. */
static int64_t number_in(pid_t thread, const char *name, const char *after) {
    char text[8192];
    snprintf(text, sizeof text, "/proc/self/task/%d/%s", thread, name);
    int file = open(text, O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = 0;
    const char *found = strstr(text, after);
    return found ? atoll(found + strlen(after)) : -1;
}

static void read_waits(int thread, struct reading *into) {
    into->queued = number_in(threads[thread].id, "schedstat", " ");
    into->sleeps = number_in(threads[thread].id, "status", "\nvoluntary_ctxt_switches:");
}

void mark_threads(int working) {
    count = working < MOST_THREADS ? working : MOST_THREADS;
    for (int n = 0; n < count; n++) read_waits(n, &threads[n].mark);
    for (int n = 0; n < count; n++) threads[n].mark.ran = now(threads[n].clock);
    process_ran = now(CLOCK_PROCESS_CPUTIME_ID);
    marked = now(CLOCK_MONOTONIC);
}

struct lost lost_since_mark(void) {
    struct reading found[MOST_THREADS];
    struct lost lost = {0};
    int64_t passed = now(CLOCK_MONOTONIC) - marked, helpers = 0;
    for (int n = 0; n < count; n++) {
        helpers -= found[n].ran = now(threads[n].clock) - threads[n].mark.ran;
    }
    /* What its own other threads took is its own cost. */
    helpers += now(CLOCK_PROCESS_CPUTIME_ID) - process_ran;
    for (int n = 0; n < count; n++) {
        read_waits(n, &found[n]);
        /* So is a sleep. Of a thread that slept, we know only how long it queued for a CPU. */
        bool slept = found[n].sleeps < 0 || found[n].sleeps != threads[n].mark.sleeps;
        int64_t time = slept ? found[n].queued - threads[n].mark.queued : passed - found[n].ran;
        time -= helpers > 0 ? helpers : 0;
        lost.all += time > 0 ? time : 0;
        lost.most = time > lost.most ? time : lost.most;
    }
    return lost;
}

void mark_process(void) {
    DIR *tasks = opendir("/proc/self/task");
    name_thread(0);
    count = 1;
    for (struct dirent *task; tasks && count < MOST_THREADS && (task = readdir(tasks));) {
        pid_t id = atoi(task->d_name);
        if (id && id != threads[0].id) threads[count++].id = id;
    }
    if (tasks) closedir(tasks);
    /* A thread that our stop has left in the queue gets its CPU before the clock runs. */
    sched_yield();
    for (int n = 0; n < count; n++) read_waits(n, &threads[n].mark);
    threads[0].mark.ran = now(threads[0].clock);
    process_ran = now(CLOCK_PROCESS_CPUTIME_ID);
    marked = now(CLOCK_MONOTONIC);
}

/* Any other thread may be asleep, so only its time in the queue tells. */
struct lost lost_by_process(void) {
    struct lost lost = {0};
    cpu_set_t cpus;
    int64_t passed = now(CLOCK_MONOTONIC) - marked, ran = now(threads[0].clock) - threads[0].mark.ran;
    sched_getaffinity(0, sizeof cpus, &cpus);
    /* Its threads may also wait for one another, but only while they fill all its CPUs. */
    int64_t unused = passed * CPU_COUNT(&cpus) - (now(CLOCK_PROCESS_CPUTIME_ID) - process_ran);
    for (int n = 0; n < count && unused > 0; n++) {
        struct reading found;
        read_waits(n, &found);
        bool worked = !n && found.sleeps >= 0 && found.sleeps == threads[n].mark.sleeps;
        int64_t time = worked ? passed - ran : found.queued - threads[n].mark.queued;
        time = time < 0 ? 0 : time < unused ? time : unused;
        lost.all += time;
        lost.most = time > lost.most ? time : lost.most;
    }
    return lost;
}
#endif
