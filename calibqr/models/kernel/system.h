/* What differs between systems: exported names, threads, and asking the processor for its vectors. */

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

#define EXPORT __declspec(dllexport)
#define THREAD_RESULT unsigned
typedef HANDLE Thread;

static int start_thread(Thread *thread, THREAD_RESULT (*run)(void *), void *argument) {
  *thread = (HANDLE)_beginthreadex(NULL, 0, run, argument, 0, NULL);
  return *thread != NULL;
}

static void join_thread(Thread thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}
#else
#include <pthread.h>

#define EXPORT __attribute__((visibility("default")))
#define THREAD_RESULT void *
typedef pthread_t Thread;

static int start_thread(Thread *thread, THREAD_RESULT (*run)(void *), void *argument) {
  return !pthread_create(thread, NULL, run, argument);
}

static void join_thread(Thread thread) { pthread_join(thread, NULL); }
#endif

#ifdef __x86_64__
#include <cpuid.h>

static int has_all(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

/* The floats in the longest vector that the processor has and the system saves between threads.
 * __builtin_cpu_supports needs a constructor that not every runtime runs, so this asks directly. */
static int processor_lanes(void) {
  enum { SAVES_256_BITS = 0x06, SAVES_512_BITS = 0xe6 };
  unsigned a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 4;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 4;
  if (!has_all(b, bit_AVX2) || !has_all(saved, SAVES_256_BITS)) return 4;
  return has_all(b, bit_AVX512F) && has_all(saved, SAVES_512_BITS) ? 16 : 8;
}
#else
static int processor_lanes(void) { return 4; }
#endif
