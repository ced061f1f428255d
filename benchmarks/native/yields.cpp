// Prints the seconds of a yield between fibers, and of a hand-off between
// threads.

#include "baton/runtime/Runtime.h"

#include <chrono>
#include <condition_variable>
#include <iostream>
#include <thread>

static double timeEach(int count, auto work) {
  auto start = std::chrono::steady_clock::now();
  work(count / 2);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
             .count() /
         count;
}

static void yieldInTurns(int turns) {
  BatonRingOptions options{};
  options.members = 2;
  baton::runtime::Ring(options).run([&](size_t) {
    for (int turn = 0; turn < turns; ++turn)
      baton::runtime::yield();
  });
}

static void handOffInTurns(int turns) {
  std::mutex mutex;
  std::condition_variable changed;
  int holder = 0;
  auto play = [&](int self) {
    std::unique_lock lock(mutex);
    for (int turn = 0; turn < turns; ++turn) {
      changed.wait(lock, [&] { return holder == self; });
      holder = 1 - self;
      changed.notify_one();
    }
  };
  std::jthread other(play, 1);
  play(0);
}

int main() try {
  std::cout << timeEach(4'000'000, yieldInTurns) << " "
            << timeEach(20'000, handOffInTurns) << "\n";
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
