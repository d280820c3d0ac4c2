/* CUPTI tells of each launch, with the kernel's symbol. It cannot tell of those that a graph replays. */
#include <cupti.h>
#include <string.h>

#include "counter.h"

static void CUPTIAPI at_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    const CUpti_CallbackData *call = data;
    if (call->callbackSite != CUPTI_API_ENTER) return;
    if (!strncmp(call->functionName, "cuGraphLaunch", 13)) count_one(llama_assay_counter("unknown"));
    if (strncmp(call->functionName, "cuLaunch", 8) || !strstr(call->functionName, "Kernel")) return;
    count_one(llama_assay_counter(call->symbolName ? call->symbolName : "unknown"));
}

/* Another profiler may have CUPTI already. Then no count is to be taken for a zero. */
__attribute__((constructor)) static void subscribe(void) {
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, at_call, NULL) || cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API))
        count_one(llama_assay_counter("unknown"));
}
