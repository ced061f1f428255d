// Runs functions in turns on one thread.

#include "exec/Ring.h"

#include <utility>

using namespace baton;

void Ring::run(size_t count, const std::function<void(size_t)> &body) {
  if (count == 0)
    return;
  while (members.size() < count)
    members.emplace_back(stackBytes);
  for (size_t i = 0; i < count; ++i) {
    members[i].fiber.reset(runMember, this);
    members[i].state = State::Ready;
  }
  size = count;
  current = 0;
  function = &body;
  caller.switchTo(members[0].fiber);
  size = 0;
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
}

void Ring::runMember(void *ring) {
  Ring &self = *static_cast<Ring *>(ring);
  try {
    (*self.function)(self.current);
  } catch (...) {
    self.failure = self.failure ? self.failure : std::current_exception();
  }
  self.members[self.current].state = State::Gone;
  self.passOn();
}

void Ring::passOn() {
  Member &from = members[current];
  size_t next = current;
  size_t looked = 0;
  do
    next = next + 1 == size ? 0 : next + 1;
  while (members[next].state != State::Ready && ++looked < size);
  if (looked == size) {
    next = size;
    for (size_t i = size; i-- > 0;) {
      if (members[i].state == State::Regrouping) {
        members[i].state = State::Ready;
        next = i;
      }
    }
  }
  if (std::exchange(current, next) != next)
    from.fiber.switchTo(next == size ? caller : members[next].fiber,
                        from.state == State::Gone);
}

void Ring::yield() {
  if (size > 0)
    passOn();
}

void Ring::regroup() {
  if (size == 0)
    return;
  members[current].state = State::Regrouping;
  passOn();
}
