// Starts the ranks of a conformance test, on any driver.

#include "test/conformance/Conformance.h"
#include "drivers/host/ThreadTransport.h"
#include "hal/Plugins.h"

#include <dlfcn.h>
#include <thread>

using namespace baton;
using namespace baton::test;

constexpr size_t kArenaBytes = size_t{4} << 20;
/// What CTest and the hardware check take for a skipped test.
constexpr int kSkipped = 77;

Transport *test::launchedTransport = nullptr;

/// One stage without code, whose ranks may all send to one another.
static std::unique_ptr<Accelerator> openGpu(int rank) {
  static const std::string ptx;
  static const Manifest manifest = [] {
    Manifest made;
    made.width = kRanks;
    made.hasCollectives = true;
    for (int edge = 0; edge < kRanks * kRanks; ++edge)
      made.edges.insert({edge / kRanks, edge % kRanks});
    return made;
  }();
  return loadCudaDevice(
      {manifest, ptx, rank, rank, kPatience, BATON_PLUGIN_DIRECTORY});
}

Endpoint::Endpoint(Transport &host, bool usesGpu)
    : rank(host.getRank()), collectives(host, kPatience), host(host) {
  if (usesGpu) {
    collectives.together([&] { gpu = openGpu(rank); });
    links = gpu->connect(host);
  } else {
    hostGroup = makeHostGroup(host, kRanks);
  }
  arena = getMemory().allocate(kArenaBytes);
  setPhase(Accelerator::Phase::Running);
  meet();
}

void Endpoint::disconnect() {
  if (gpu)
    gpu->enter();
  links.reset();
}

Endpoint::~Endpoint() {
  disconnect();
  getMemory().deallocate(arena);
}

std::byte *Endpoint::place(std::string_view bytes) {
  if (bytes.empty())
    return nullptr;
  std::byte *data = arena + arenaUsed;
  arenaUsed += (bytes.size() + 63) / 64 * 64;
  if (arenaUsed > kArenaBytes)
    throw std::length_error("the test needs a larger arena");
  write(data, bytes);
  return data;
}

void Endpoint::write(std::byte *data, std::string_view bytes) {
  const auto *source = reinterpret_cast<const std::byte *>(bytes.data());
  if (gpu)
    gpu->computeAfter(gpu->upload(data, source, bytes.size(), 0));
  else
    std::copy_n(source, bytes.size(), data);
}

std::string Endpoint::read(const std::byte *data, size_t bytes) {
  std::string text(bytes, 0);
  auto *destination = reinterpret_cast<std::byte *>(text.data());
  if (gpu)
    gpu->wait(gpu->download(destination, data, bytes, 0));
  else
    std::copy_n(data, bytes, destination);
  return text;
}

Transfer &Endpoint::prepare(int peer, std::string_view text, Channel channel) {
  Transfer &message = messages.emplace_back();
  message.peer = peer;
  message.channel = channel;
  message.bytes = text.size();
  message.data = channel == Channel::Control
                     ? reinterpret_cast<std::byte *>(
                           controlTexts.emplace_back(text).data())
                     : place(text);
  return message;
}

Transfer &Endpoint::send(int peer, std::string_view text, Channel channel) {
  getTransport().send(prepare(peer, text, channel));
  return messages.back();
}

Transfer &Endpoint::receive(int peer, size_t bytes, Channel channel) {
  getTransport().receive(prepare(peer, std::string(bytes, '.'), channel));
  return messages.back();
}

bool Endpoint::wait(Transfer &message, Clock::duration patience) {
  return getTransport().wait(message, Clock::now() + patience);
}

std::string Endpoint::finish(Transfer &message) {
  EXPECT_TRUE(wait(message) && message.matched) << "on rank " << rank;
  if (message.channel == Channel::Control)
    return {reinterpret_cast<const char *>(message.data), message.bytes};
  return read(message.data, message.bytes);
}

void Endpoint::meet() {
  collectives.together([] {});
}

void Conformance::SetUp() {
  if (GetParam() != "cuda")
    return;
  if (!std::filesystem::exists(BATON_PLUGIN_DIRECTORY "/libbaton-cuda.so"))
    GTEST_SKIP() << "the runtime was built without CUDA";
  if (!dlopen("libcuda.so.1", RTLD_NOW))
    GTEST_SKIP() << "this machine has no NVIDIA driver";
}

void Conformance::onEachRank(const std::function<void(Endpoint &)> &body) {
  std::vector<std::unique_ptr<Transport>> transports;
  std::array<std::optional<Endpoint>, kRanks> endpoints;
  auto run = [&](Transport &host) {
    try {
      body(endpoints.at(host.getRank()).emplace(host, GetParam() == "cuda"));
    } catch (const std::exception &error) {
      ADD_FAILURE() << "on rank " << host.getRank() << ": " << error.what();
      host.abort();
    }
  };
  if (launchedTransport) {
    run(*launchedTransport);
  } else {
    transports = makeThreadTransports(kRanks);
    std::array<std::jthread, kRanks> threads;
    for (int rank = 0; rank < kRanks; ++rank)
      threads.at(rank) = std::jthread(run, std::ref(*transports[rank]));
  }
  for (std::optional<Endpoint> &endpoint : endpoints)
    if (endpoint)
      endpoint->disconnect();
}

std::string test::makePattern(size_t bytes, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string text(bytes, 0);
  for (char &byte : text)
    byte = static_cast<char>(random());
  return text;
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  std::unique_ptr<Transport> transport;
  if (isLaunchedByMpi())
    transport = loadMpiTransport(BATON_PLUGIN_DIRECTORY);
  launchedTransport = transport.get();
  // An aborted transport would put its own status in place of this one.
  if (RUN_ALL_TESTS() != 0)
    std::_Exit(1);
  return testing::UnitTest::GetInstance()->successful_test_count() > 0
             ? 0
             : kSkipped;
}
