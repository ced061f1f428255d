// Uses the runtime's C++ owners.

#include "baton/runtime/Runtime.h"

#include <string>

int main() {
  BatonRingOptions options{};
  options.members = 2;
  std::string turns;
  baton::runtime::Ring(options).run([&](size_t member) {
    turns += std::to_string(member);
    baton::runtime::yield();
    turns += std::to_string(member);
  });
  baton::runtime::Offloader().drain();
  return turns != "0101";
}
