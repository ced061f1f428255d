// A stack that a thread can leave and come back to.

#include "exec/Fiber.h"
#include "common/Error.h"

#include <cstring>
#include <cxxabi.h>
#include <sys/mman.h>

#ifndef __has_feature
#define __has_feature(name) 0 // NOLINT(bugprone-reserved-identifier)
#endif
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
#define BATON_ASAN
#include <sanitizer/asan_interface.h>
#endif
#if __has_feature(thread_sanitizer) || defined(__SANITIZE_THREAD__)
#define BATON_TSAN
#include <sanitizer/tsan_interface.h>
#endif

using namespace baton;

/// A whole number of pages of any size.
constexpr size_t kGuardBytes = size_t{64} << 10;

/// A new fiber finds itself here.
static thread_local Fiber *entered = nullptr;

#ifdef __x86_64__
/// Saves the registers that a call must keep on the stack, and changes stacks.
extern "C" void batonSwitchStack(void **from, void *to);
asm(R"(
  .pushsection .text
  .globl batonSwitchStack
  .hidden batonSwitchStack
  .type batonSwitchStack, @function
batonSwitchStack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .size batonSwitchStack, . - batonSwitchStack
  .popsection
)");
#endif

Fiber::Fiber(size_t bytes)
    : stackBytes((bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes) {
  void *memory =
      mmap(nullptr, kGuardBytes + stackBytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED || stackBytes == 0)
    throw Error(Status::RunFailure, "cannot allocate a stack of ", bytes,
                " bytes for a member of a chain");
  mapping = static_cast<std::byte *>(memory);
  mprotect(mapping, kGuardBytes, PROT_NONE);
  stack = mapping + kGuardBytes;
}

Fiber::~Fiber() {
  if (!mapping)
    return;
#ifdef BATON_TSAN
  if (sanitizerState)
    __tsan_destroy_fiber(sanitizerState);
#endif
#ifdef BATON_ASAN
  __asan_unpoison_memory_region(stack, stackBytes);
#endif
  munmap(mapping, kGuardBytes + stackBytes);
}

void Fiber::reset(void (*function)(void *), void *argument) {
  entry = function;
  entryArgument = argument;
  exceptions = {};
#ifdef BATON_TSAN
  if (sanitizerState)
    __tsan_destroy_fiber(sanitizerState);
  sanitizerState = __tsan_create_fiber(0);
#endif
#ifdef BATON_ASAN
  __asan_unpoison_memory_region(stack, stackBytes);
  sanitizerState = nullptr;
#endif
#ifdef __x86_64__
  // Six registers, where to return to, and a null for the entry's own caller.
  std::array<void (*)(), 8> frame{};
  frame[6] = enter;
  stackPointer = mapping + kGuardBytes + stackBytes - sizeof frame;
  std::memcpy(stackPointer, static_cast<void *>(frame.data()), sizeof frame);
#else
  getcontext(&context);
  context.uc_stack.ss_sp = mapping + kGuardBytes;
  context.uc_stack.ss_size = stackBytes;
  makecontext(&context, enter, 0);
#endif
}

void Fiber::enter() {
  Fiber &self = *entered;
  self.arrive();
  self.entry(self.entryArgument);
}

void Fiber::arrive() {
#ifdef BATON_ASAN
  __sanitizer_finish_switch_fiber(sanitizerState, &previous->stack,
                                  &previous->stackBytes);
#endif
}

void Fiber::switchTo(Fiber &next, [[maybe_unused]] bool isFinal) {
  void *globals = abi::__cxa_get_globals();
  std::memcpy(static_cast<void *>(exceptions.data()), globals,
              sizeof exceptions);
  std::memcpy(globals, static_cast<void *>(next.exceptions.data()),
              sizeof exceptions);
  entered = &next;
  next.previous = this;
#ifdef BATON_ASAN
  __sanitizer_start_switch_fiber(isFinal ? nullptr : &sanitizerState,
                                 next.stack, next.stackBytes);
#endif
#ifdef BATON_TSAN
  sanitizerState = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(next.sanitizerState, 0);
#endif
#ifdef __x86_64__
  batonSwitchStack(&stackPointer, next.stackPointer);
#else
  swapcontext(&context, &next.context);
#endif
  arrive();
}
