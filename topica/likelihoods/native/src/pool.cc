#include "pool.h"

#ifdef _WIN32
extern "C" __declspec(dllimport) int __stdcall SwitchToThread();
#else
#include <sched.h>
#endif

namespace {

constexpr int64_t kTaskWork = 200000;  // less would not repay waking a thread
constexpr int kSpins = 2000;

// Every thread flushes subnormal numbers, as XLA does, so that all give the same bits.
class FlushSubnormals {
#if defined(__x86_64__)
 public:
  FlushSubnormals() : before_(__builtin_ia32_stmxcsr()) { __builtin_ia32_ldmxcsr(0x9fc0); }
  ~FlushSubnormals() { __builtin_ia32_ldmxcsr(before_); }

 private:
  unsigned before_;
#elif defined(__aarch64__)
 public:
  FlushSubnormals() {
    __asm__ volatile("mrs %0, fpcr" : "=r"(before_));
    Set(before_ | 1 << 24);
  }
  ~FlushSubnormals() { Set(before_); }

 private:
  static void Set(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
  uint64_t before_;
#endif
};

// On the heap, since the pool may start a helper long after the call has returned.
struct Loop {
  void (*body)(void*, int64_t);
  void* context;
  int64_t tasks, taken, ended, holders;
};

void Work(Loop* loop) {
  [[maybe_unused]] FlushSubnormals flush;
  for (int64_t task;
       (task = __atomic_fetch_add(&loop->taken, 1, __ATOMIC_RELAXED)) < loop->tasks;) {
    loop->body(loop->context, task);
    __atomic_fetch_add(&loop->ended, 1, __ATOMIC_RELEASE);
  }
}

void Release(Loop* loop) {
  if (__atomic_sub_fetch(&loop->holders, 1, __ATOMIC_ACQ_REL) == 0) free(loop);
}

void Help(void* loop) {
  Work(static_cast<Loop*>(loop));
  Release(static_cast<Loop*>(loop));
}

// A call may have no pool. That is an error to XLA, but here the caller just works alone.
bool Succeeded(Call& call, XLA_FFI_Error* error) {
  if (!error) return true;
  XLA_FFI_Error_Destroy_Args args = {XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  call.frame->api->XLA_FFI_Error_Destroy(&args);
  return false;
}

}  // namespace

int64_t NumThreads(Call& call) {
  int64_t threads = 1;
  XLA_FFI_ThreadPool_NumThreads_Args args = {XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE,
                                             nullptr, call.frame->ctx, &threads};
  bool known = Succeeded(call, call.frame->api->XLA_FFI_ThreadPool_NumThreads(&args));
  return known ? Max(threads, 1) : 1;
}

int64_t NumTasks(Call& call, int64_t work, int64_t per_thread) {
  if (work < 2 * kTaskWork) return 1;
  int64_t threads = NumThreads(call);
  return threads == 1 ? 1 : Min(work / kTaskWork, per_thread * threads);
}

void RunTasks(Call& call, int64_t tasks, void (*body)(void*, int64_t), void* context) {
  int64_t helpers = tasks > 1 ? Min(tasks, NumThreads(call)) - 1 : 0;
  auto* loop = static_cast<Loop*>(malloc(sizeof(Loop)));
  if (!call.Require(loop, "topica's kernel ran out of memory")) return;
  *loop = {body, context, tasks, 0, 0, helpers + 1};
  for (int64_t i = 0; i < helpers; i++) {
    XLA_FFI_ThreadPool_Schedule_Args args = {XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr,
                                             call.frame->ctx, Help, loop};
    if (!Succeeded(call, call.frame->api->XLA_FFI_ThreadPool_Schedule(&args))) {
      __atomic_fetch_sub(&loop->holders, 1, __ATOMIC_ACQ_REL);
    }
  }
  Work(loop);
  for (int turns = 0; __atomic_load_n(&loop->ended, __ATOMIC_ACQUIRE) < tasks;) Wait(turns);
  Release(loop);
}

void Wait(int& turns) {
  if (turns < kSpins) {
    turns++;
    return;
  }
#ifdef _WIN32
  SwitchToThread();
#else
  sched_yield();
#endif
}
