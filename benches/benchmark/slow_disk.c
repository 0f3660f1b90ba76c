/* A slow file system, for LD_PRELOAD: each call on a file under the working folder waits a millisecond.
 * Calls wait side by side, as they do on Lustre or GPFS. At exit, the file that SLOW_DISK_LOG names gets the
 * number of calls and the number of bytes read. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#define FILES 65536

static char folder[PATH_MAX];
static atomic_bool is_slow[FILES];
static atomic_long calls, bytes;

static int delay(int applies) {
    if (applies) {
        calls++;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return applies;
}

static int on_path(const char *path) {
    return delay(path && *path && *folder && (*path != '/' || !strncmp(path, folder, strlen(folder))));
}

static int on_file(int file) { return delay(file >= 0 && file < FILES && is_slow[file]); }

static int opened(int slow, int file) {
    if (file >= 0 && file < FILES) is_slow[file] = slow;
    return file;
}

static ssize_t counted(int slow, ssize_t count) {
    if (slow && count > 0) bytes += count;
    return count;
}

/* Defines `name`. Its body calls the C library's function as `real`. */
#define WRAP(type, name, parameters, ...)                   \
    type slow_##name parameters __asm__(#name);             \
    type slow_##name parameters {                           \
        static type(*_Atomic real) parameters;              \
        if (!real) real = dlsym(RTLD_NEXT, #name);          \
        __VA_ARGS__                                         \
    }
#define OPEN(name)                                                          \
    WRAP(int, name, (const char *path, int flags, ...), va_list rest;       \
         va_start(rest, flags); int mode = va_arg(rest, int); va_end(rest); \
         int slow = on_path(path); return opened(slow, real(path, flags, mode));)
#define PREAD(name)                                                     \
    WRAP(ssize_t, name, (int file, void *to, size_t len, off_t at),     \
         int slow = on_file(file); return counted(slow, real(file, to, len, at));)
#define PWRITE(name) \
    WRAP(ssize_t, name, (int file, void *from, size_t len, off_t at), on_file(file); return real(file, from, len, at);)
#define BY_PATH(type, name) WRAP(type, name, (const char *path, void *other), on_path(path); return real(path, other);)
#define FSTAT(name) WRAP(int, name, (int file, void *to), on_file(file); return real(file, to);)

OPEN(open) OPEN(open64) PREAD(pread) PREAD(pread64) PWRITE(pwrite) PWRITE(pwrite64) FSTAT(fstat) FSTAT(fstat64)
BY_PATH(int, stat) BY_PATH(int, stat64) BY_PATH(int, lstat) BY_PATH(int, lstat64) BY_PATH(int, rename)
BY_PATH(char *, realpath)
WRAP(void *, opendir, (const char *path), on_path(path); return real(path);)
WRAP(int, mkdir, (const char *path, mode_t mode), on_path(path); return real(path, mode);)
WRAP(int, close, (int file), opened(0, on_file(file) ? file : -1); return real(file);)
WRAP(ssize_t, read, (int file, void *to, size_t len), int slow = on_file(file); return counted(slow, real(file, to, len));)
WRAP(ssize_t, write, (int file, void *from, size_t len), on_file(file); return real(file, from, len);)
WRAP(int, statx, (int file, const char *path, int flags, unsigned mask, void *to),
     if (!on_path(path)) on_file(file); return real(file, path, flags, mask, to);)

__attribute__((constructor)) static void start(void) {
    if (!getcwd(folder, sizeof folder)) abort();
}

__attribute__((destructor)) static void report(void) {
    const char *name = getenv("SLOW_DISK_LOG");
    FILE *log = name ? fopen(name, "w") : NULL;
    if (log) {
        fprintf(log, "%ld %ld\n", calls, bytes);
        fclose(log);
    }
}
