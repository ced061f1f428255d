// Orders the simulated GPUs' work only as far as streams and events demand.
//
// A seed gives each stream a favour, so that some run far ahead and others only
// when nothing else can, and decides how far the host gets ahead of them all.

#include "Gpu.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <random>

using namespace doubles;

namespace {
struct Scheduler {
  std::recursive_mutex mutex;
  std::mt19937_64 random{static_cast<uint64_t>(getSetting("SEED", 0))};
  uint64_t eagerPercent = std::array{0, 0, 20, 90}[random() % 4];
  std::vector<CUstream> streams;
  uint64_t issued = 0;
};
} // namespace

/// Never destroyed, since a thread may be left behind in an abort.
static Scheduler &getScheduler() {
  static auto *scheduler = new Scheduler;
  return *scheduler;
}

void doubles::breach(const std::string &rule) {
  std::fprintf(stderr, "CUDA double: %s\n", rule.c_str());
  std::_Exit(kBreachStatus);
}

int64_t doubles::getSetting(const char *name, int64_t otherwise) {
  const char *text = std::getenv((std::string("BATON_DOUBLE_") + name).c_str());
  return text ? std::strtoll(text, nullptr, 10) : otherwise;
}

bool doubles::hasFault(std::string_view name) {
  const char *faults = std::getenv("BATON_DOUBLE_FAULTS");
  return faults && std::string_view(faults).find(name) != std::string::npos;
}

void doubles::log(std::string_view line) {
  if (const char *path = std::getenv("BATON_DOUBLE_LOG"))
    std::ofstream(path, std::ios::app) << line << '\n';
}

std::unique_lock<std::recursive_mutex> doubles::lock() {
  return std::unique_lock(getScheduler().mutex);
}

uint64_t doubles::draw(uint64_t count) {
  return getScheduler().random() % count;
}

CUctx_st *&doubles::getCurrentContext() {
  thread_local CUctx_st *current = nullptr;
  return current;
}

CUctx_st &doubles::requireContext() {
  if (!getCurrentContext())
    breach("this thread has no current context");
  return *getCurrentContext();
}

bool doubles::hasPendingTransfer(const CUctx_st &context) {
  return std::ranges::any_of(getScheduler().streams, [&](CUstream stream) {
    return stream->context == &context &&
           std::ranges::any_of(stream->queue, &Work::isTransfer);
  });
}

void doubles::beginRun() {
  // A later thread may get the same identity.
  auto leave = [](std::set<CUctx_st *> *contexts) {
    auto held = lock();
    for (CUctx_st *context : *contexts)
      context->running.erase(std::this_thread::get_id());
    delete contexts;
  };
  thread_local std::unique_ptr<std::set<CUctx_st *>, decltype(leave)> entered(
      new std::set<CUctx_st *>);
  entered->insert(&requireContext());
  requireContext().running.insert(std::this_thread::get_id());
}

void doubles::endRun() {
  requireContext().running.erase(std::this_thread::get_id());
}

void doubles::block(const std::string &call) {
  CUctx_st &context = requireContext();
  if (context.running.contains(std::this_thread::get_id()) &&
      !hasFault("embedded"))
    breach(call + " may block the host, and the run has begun");
  if (hasPendingTransfer(context))
    breach(call + " may block the host, and a transfer is pending");
}

CUstream doubles::createStream() {
  CUctx_st &context = requireContext();
  auto *stream = new CUstream_st;
  stream->context = &context;
  stream->number = context.streamsMade++;
  stream->favour = std::array{1, 30, 1000}[draw(3)];
  const char *queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  stream->isSerial = queues && std::string_view(queues) == "1";
  getScheduler().streams.push_back(stream);
  return stream;
}

void doubles::destroyStream(CUstream stream) {
  if (!stream->queue.empty())
    breach("a stream is destroyed with work on it");
  stream->context->running.clear();
  std::erase(getScheduler().streams, stream);
  delete stream;
}

static bool isHeldUp(CUstream stream) {
  return stream->isSerial &&
         std::ranges::any_of(getScheduler().streams, [&](CUstream other) {
           return other->context == stream->context && !other->queue.empty() &&
                  other->queue.front().order < stream->queue.front().order;
         });
}

static bool runOne() {
  std::vector<CUstream> candidates;
  uint64_t total = 0;
  for (CUstream stream : getScheduler().streams) {
    if (stream->queue.empty() || isHeldUp(stream))
      continue;
    candidates.push_back(stream);
    total += stream->favour;
  }
  while (!candidates.empty()) {
    auto chosen = candidates.begin();
    for (uint64_t lot = draw(total); lot >= (*chosen)->favour; ++chosen)
      lot -= (*chosen)->favour;
    if ((*chosen)->queue.front().step()) {
      (*chosen)->queue.pop_front();
      return true;
    }
    total -= (*chosen)->favour;
    candidates.erase(chosen);
  }
  return false;
}

void doubles::advance() {
  while (draw(4) > 0 && runOne())
    ;
}

void doubles::enqueue(CUstream stream, Work work) {
  if (std::ranges::count(getScheduler().streams, stream) == 0)
    breach("work goes to the default stream, or to one that is gone");
  if (stream->context != &requireContext())
    breach("work goes to another GPU's stream");
  if (stream->captured)
    return stream->captured->push_back(std::move(work));
  work.order = getScheduler().issued++;
  stream->queue.push_back(std::move(work));
  if (draw(100) < getScheduler().eagerPercent)
    advance();
}

void doubles::enqueue(CUstream stream, std::function<void()> work) {
  enqueue(stream, Work{[work = std::move(work)] {
            work();
            return true;
          }});
}
