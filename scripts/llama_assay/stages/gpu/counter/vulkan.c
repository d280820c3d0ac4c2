/* Following a shader from its module through its pipelines to its dispatches. It needs no header.
 *
 * With LLAMA_ASSAY_DRY, every shader is an empty one and none is dispatched. That tells which a case
 * would choose, without the wait for a driver to compile them.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"

struct module_info { int type; const void *next; uint32_t flags; size_t bytes; const uint32_t *code; };
struct stage_info { int type; const void *next; uint32_t flags, stage; uint64_t module; const void *name, *constants; };
struct pipeline_info { int type; const void *next; uint32_t flags; struct stage_info stage; uint64_t layout, base; int32_t index; };

#define LOADERS(name) ((__typeof__(&name)) dlsym(dlopen("libvulkan.so.1", RTLD_LAZY), #name))

/* The newest comes first, since a driver may use a handle again. */
static struct handle { struct handle *next; uint64_t value, *counter; } *modules, *pipelines;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local uint64_t *bound;

static void remember(struct handle **list, uint64_t value, uint64_t *counter) {
    struct handle *made = malloc(sizeof *made);
    if (!made) abort();
    pthread_mutex_lock(&lock);
    *made = (struct handle) {*list, value, counter};
    *list = made;
    pthread_mutex_unlock(&lock);
}

static uint64_t *recall(struct handle **list, uint64_t value) {
    pthread_mutex_lock(&lock);
    struct handle *found = *list;
    while (found && found->value != value) found = found->next;
    pthread_mutex_unlock(&lock);
    return found ? found->counter : llama_assay_counter("unknown");
}

/* As in shaders.py: the CRC-32 and the length of all after the preamble, which ggml edits as it runs. */
static uint64_t *counter_of(const uint32_t *code, size_t words) {
    size_t at = 5;
    while (at < words && code[at] >> 16 && (code[at] & 0xffff) >= 10 && (code[at] & 0xffff) <= 17) at += code[at] >> 16;
    uint32_t crc = ~0u;
    for (size_t n = at; n < words; n++) {
        crc ^= code[n];
        for (int bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    char key[40];
    sprintf(key, "%08x-%zx", ~crc, words - at);
    return llama_assay_counter(key);
}

static const uint32_t EMPTY[] = {
    0x07230203, 0x00010000, 0, 5, 0,
    0x00020011, 1,                      /* capability Shader */
    0x0003000e, 0, 1,                   /* memory model */
    0x0005000f, 5, 1, 0x6e69616d, 0,    /* entry point "main" */
    0x00060010, 1, 17, 128, 1, 1,       /* a local size that holds whole subgroups */
    0x00020013, 2, 0x00030021, 3, 2,    /* void, and void() */
    0x00050036, 2, 1, 0, 3, 0x000200f8, 4, 0x000100fd, 0x00010038,
};

int vkCreateShaderModule(void *device, const struct module_info *info, const void *allocator, uint64_t *module) {
    struct module_info own = *info;
    if (getenv("LLAMA_ASSAY_DRY")) own.code = EMPTY, own.bytes = sizeof EMPTY;
    int result = LOADERS(vkCreateShaderModule)(device, &own, allocator, module);
    if (!result) remember(&modules, *module, counter_of(info->code, info->bytes / 4));
    return result;
}

int vkCreateComputePipelines(void *device, uint64_t cache, uint32_t count, const struct pipeline_info *infos, const void *allocator, uint64_t *made) {
    int result = LOADERS(vkCreateComputePipelines)(device, cache, count, infos, allocator, made);
    for (uint32_t n = 0; n < count && !result; n++) remember(&pipelines, made[n], recall(&modules, infos[n].stage.module));
    return result;
}

void vkCmdBindPipeline(void *commands, int point, uint64_t pipeline) {
    static __typeof__(&vkCmdBindPipeline) real;
    if (!real) real = LOADERS(vkCmdBindPipeline);
    bound = recall(&pipelines, pipeline);
    real(commands, point, pipeline);
}

void vkCmdDispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    static __typeof__(&vkCmdDispatch) real;
    if (!real) real = LOADERS(vkCmdDispatch);
    if (bound && x && y && z) count_one(bound);
    if (!getenv("LLAMA_ASSAY_DRY")) real(commands, x, y, z);
}

void vkCmdDispatchIndirect(void *commands, uint64_t buffer, uint64_t offset) {
    if (bound) count_one(bound);
    if (!getenv("LLAMA_ASSAY_DRY")) LOADERS(vkCmdDispatchIndirect)(commands, buffer, offset);
}

void *vkGetInstanceProcAddr(void *instance, const char *name);
void *vkGetDeviceProcAddr(void *device, const char *name);

static void *ours_or(void *theirs, const char *name) {
#define OURS(function) if (theirs && !strcmp(name, #function)) return function;
    OURS(vkCreateShaderModule) OURS(vkCreateComputePipelines) OURS(vkCmdBindPipeline) OURS(vkCmdDispatch)
    OURS(vkCmdDispatchIndirect) OURS(vkGetInstanceProcAddr) OURS(vkGetDeviceProcAddr)
    return theirs;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) { return ours_or(LOADERS(vkGetInstanceProcAddr)(instance, name), name); }
void *vkGetDeviceProcAddr(void *device, const char *name) { return ours_or(LOADERS(vkGetDeviceProcAddr)(device, name), name); }
