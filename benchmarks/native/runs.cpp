// Prints the median seconds of a warm run of an artefact, and of a submitted
// one. The artefact takes one tensor<8xf32>.

#include "baton/runtime/program.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <vector>

static void check(BatonError error) {
  if (error)
    throw std::runtime_error(batonErrorGetMessage(error));
}

static double timeMedian(auto work) {
  std::vector<double> seconds(5000);
  for (double &each : seconds) {
    auto start = std::chrono::steady_clock::now();
    work();
    each =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

int main(int, char **argv) try {
  BatonProgram program = nullptr;
  check(batonProgramLoad(argv[1], nullptr, &program));
  std::array<float, 8> data{};
  int64_t size = data.size();
  DLTensor input{data.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1},
                 &size,       nullptr,     0};
  check(batonProgramBindInput(program, 0, &input));
  std::cout << timeMedian([&] { check(batonProgramRun(program, nullptr)); })
            << " " << timeMedian([&] {
                 BatonRunTicket ticket = nullptr;
                 check(batonProgramSubmit(program, nullptr, &ticket));
                 check(batonRunTicketWait(ticket));
                 batonRunTicketDestroy(ticket);
               })
            << "\n";
  batonProgramDestroy(program);
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
