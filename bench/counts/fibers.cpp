// Runs a kernel one block at a time. Each thread is a fiber, which runs until it reaches a barrier.

#include <ucontext.h>

#include "cuda_shim.h"

void run_thread(void* const* arguments);
__attribute__((weak)) void on_barrier() {}
__attribute__((weak)) void on_block_end() {}

Index threadIdx, blockIdx;

namespace {

constexpr unsigned THREADS = 256;
constexpr int FINISHED = -1;

using Context = void* [5];

struct Fiber {
  Context context;
  int barrier;  // the line that it waits at
};

Fiber fibers[THREADS];
alignas(64) char stacks[THREADS][32 << 10];
Context scheduler;
void* const* kernel_arguments;

// The compiler's own jumps, since swapcontext makes system calls. Callers must not see inside these
// functions, or they would take it that nothing else runs during a call.
[[noreturn]] __attribute__((noipa)) void jump(Context to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_context(Context from, Context to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void fiber_main() {
  for (;;) {
    wait_at_barrier(FINISHED);
    run_thread(kernel_arguments);
  }
}

__attribute__((noipa)) void start_fiber(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = sizeof stacks[thread];
  makecontext(&context, fiber_main, 0);
  threadIdx.x = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Odd blocks take their threads in reverse, so that either order of a race can show.
bool run_block() {
  do {
    for (unsigned turn = 0; turn < THREADS; ++turn) {
      threadIdx.x = blockIdx.x % 2 ? THREADS - 1 - turn : turn;
      switch_context(scheduler, fibers[threadIdx.x].context);
    }
    on_barrier();
    for (const Fiber& fiber : fibers) {
      if (fiber.barrier != fibers[0].barrier) return false;
    }
  } while (fibers[0].barrier != FINISHED);
  on_block_end();
  return true;
}

}  // namespace

void wait_at_barrier(int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.barrier = line;
  switch_context(fiber.context, scheduler);
}

// Returns false if the threads of a block stop at different barriers.
extern "C" bool run_blocks(void* const* arguments, const unsigned* blocks, size_t count) {
  for (unsigned thread = 0; thread < THREADS; ++thread) {
    if (fibers[thread].barrier != FINISHED) start_fiber(thread);
  }
  kernel_arguments = arguments;
  for (size_t i = 0; i < count; ++i) {
    blockIdx.x = blocks[i];
    if (!run_block()) return false;
  }
  return true;
}
