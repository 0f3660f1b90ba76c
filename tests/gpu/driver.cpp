// Stands in for libcuda, and runs kernels on the host. It is as strict as the driver may be:
// nothing happens until the stream is waited for, new memory holds NaN, a read past an array's
// end crashes, and what a capture forbids is an error.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

#include "entry.h"

typedef std::vector<std::function<void()>> Work;
struct Stream { Work queued, *captured = nullptr; };

enum {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200,
    NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900
};
static void *current_context;

static int submit(Stream *stream, std::function<void()> work) {
    (stream->captured ? *stream->captured : stream->queued).push_back(work);
    return SUCCESS;
}

static int copy(void *to, const void *from, size_t bytes, Stream *stream) {
    if (stream->captured) return CAPTURE_UNSUPPORTED;
    return submit(stream, [=] { memcpy(to, from, bytes); });
}

extern "C" {
int cuInit(unsigned) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : SUCCESS;
}

int cuGetErrorString(int, const char **text) { *text = "an error of the mock"; return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = 1; return SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return SUCCESS; }
int cuDeviceGetName(char *name, int len, int) { snprintf(name, len, "Mock GPU"); return SUCCESS; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const int CAPABILITY_MAJOR = 75, MEMORY_POOLS = 115;
    *value = attribute == CAPABILITY_MAJOR ? 9 : attribute == MEMORY_POOLS;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int) { *context = &current_context; return SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxGetCurrent(void **context) { *context = current_context; return SUCCESS; }
int cuCtxSetCurrent(void *context) { current_context = context; return SUCCESS; }

int cuStreamCreate(Stream **stream, unsigned) { *stream = new Stream; return SUCCESS; }
int cuStreamDestroy_v2(Stream *stream) { delete stream; return SUCCESS; }

int cuStreamSynchronize(Stream *stream) {
    if (stream->captured) return CAPTURE_UNSUPPORTED;
    for (auto &work : stream->queued) work();
    stream->queued.clear();
    return SUCCESS;
}

int cuMemAllocAsync(char **array, size_t bytes, Stream *) {
    size_t page = getpagesize(), mapped = (bytes + page - 1) / page * page;
    void *start = mmap(0, mapped + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED || getenv("MOCK_FULL")) return OUT_OF_MEMORY;
    memset(start, 0xff, mapped);
    mprotect((char *)start + mapped, page, PROT_NONE);
    *array = (char *)start + mapped - bytes;
    return SUCCESS;
}

int cuMemFreeAsync(char *, Stream *) { return SUCCESS; }

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    return copy(to, from, bytes, stream);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    return copy(to, from, bytes, stream);
}

int cuModuleLoadData(void **module, const char *path) {
    return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_IMAGE;
}

int cuModuleUnload(void *) { return SUCCESS; }

int cuModuleGetFunction(void **entry, void *module, const char *name) {
    return (*entry = dlsym(module, (std::string("entry_") + name).c_str())) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(Entry *entry, unsigned x, unsigned y, unsigned z, unsigned block, unsigned by,
                   unsigned bz, unsigned, Stream *stream, void **parameters, void **) {
    if (!x || !y || !z || y > 65535 || z > 65535 || !block || block > 512 || by * bz != 1)
        return INVALID_VALUE;
    std::vector<std::string> values;
    for (size_t i = 0; i < entry->parameters; i++)
        values.emplace_back((char *)parameters[i], entry->sizes[i]);
    return submit(stream, [=]() mutable {
        void *kept[16];
        for (size_t i = 0; i < values.size(); i++) kept[i] = &values[i][0];
        unsigned grid[] = {x, y, z};
        entry->launch(grid, block, kept);
    });
}

int cuStreamBeginCapture_v2(Stream *stream, int) {
    if (!stream) return CAPTURE_UNSUPPORTED;
    stream->captured = new Work;
    return SUCCESS;
}

int cuStreamEndCapture(Stream *stream, Work **graph) {
    *graph = stream->captured;
    stream->captured = nullptr;
    return SUCCESS;
}

int cuGraphInstantiateWithFlags(Work **executable, Work *graph, unsigned long long) {
    *executable = new Work(*graph);
    return SUCCESS;
}

int cuGraphLaunch(Work *graph, Stream *stream) {
    if (getenv("MOCK_NO_GRAPHS")) return INVALID_VALUE;
    return submit(stream, [=] { for (auto &work : *graph) work(); });
}

int cuGraphExecDestroy(Work *graph) { delete graph; return SUCCESS; }
int cuGraphDestroy(Work *graph) { delete graph; return SUCCESS; }
}
