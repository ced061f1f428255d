// How ranks coordinate, on any transport's control channel.

#include "hal/Collectives.h"
#include "common/Error.h"

#include <algorithm>

using namespace baton;

void Collectives::exchange(bool sends, int peer, void *data, size_t bytes) {
  Transfer transfer;
  transfer.peer = peer;
  transfer.channel = Channel::Control;
  transfer.data = static_cast<std::byte *>(data);
  transfer.bytes = bytes;
  sends ? transport.send(transfer) : transport.receive(transfer);
  if (transport.wait(transfer, Clock::now() + timeout) && transfer.matched)
    return;
  transport.abort();
  throw Error(Status::RunFailure, "rank ", transport.getRank(), " has waited ",
              std::chrono::duration<double>(timeout).count(), " s for rank ",
              peer, " between runs; if it is only slow, raise --timeout");
}

void Collectives::send(int peer, std::string_view text) {
  uint64_t size = text.size();
  exchange(true, peer, &size, sizeof size);
  if (size > 0)
    exchange(true, peer, const_cast<char *>(text.data()), size);
}

std::string Collectives::receive(int peer) {
  uint64_t size = 0;
  exchange(false, peer, &size, sizeof size);
  std::string text(size, '\0');
  if (size > 0)
    exchange(false, peer, text.data(), size);
  return text;
}

std::vector<std::string> Collectives::gather(std::string_view text) {
  if (transport.getRank() != 0) {
    send(0, text);
    return {};
  }
  std::vector<std::string> texts = {std::string(text)};
  for (int peer = 1; peer < transport.getSize(); ++peer)
    texts.push_back(receive(peer));
  return texts;
}

std::string Collectives::broadcast(std::string_view text) {
  if (transport.getRank() != 0)
    return receive(0);
  for (int peer = 1; peer < transport.getSize(); ++peer)
    send(peer, text);
  return std::string(text);
}

void Collectives::broadcast(int root, std::span<std::byte> bytes) {
  if (transport.getRank() != root)
    return exchange(false, root, bytes.data(), bytes.size());
  for (int peer = 0; peer < transport.getSize(); ++peer)
    if (peer != root)
      exchange(true, peer, bytes.data(), bytes.size());
}

bool Collectives::areEqual(uint64_t word) {
  uint8_t verdict = 1;
  if (transport.getRank() != 0) {
    exchange(true, 0, &word, sizeof word);
    exchange(false, 0, &verdict, sizeof verdict);
    return verdict != 0;
  }
  for (int peer = 1; peer < transport.getSize(); ++peer) {
    uint64_t theirs = 0;
    exchange(false, peer, &theirs, sizeof theirs);
    verdict &= theirs == word;
  }
  for (int peer = 1; peer < transport.getSize(); ++peer)
    exchange(true, peer, &verdict, sizeof verdict);
  return verdict != 0;
}

void Collectives::together(const std::function<void()> &step) {
  // Empty, or a status followed by a message.
  std::string outcome;
  try {
    step();
  } catch (const Error &error) {
    outcome = static_cast<char>(error.getStatus()) + std::string(error.what());
  }
  std::vector<std::string> outcomes = gather(outcome);
  auto first = std::ranges::find_if_not(outcomes, &std::string::empty);
  outcome = broadcast(first == outcomes.end() ? "" : *first);
  if (outcome.empty())
    return;
  auto status = static_cast<Status>(outcome[0]);
  if (transport.getRank() == 0)
    throw Error(status, outcome.substr(1));
  throw PeerFailed(status, outcome.substr(1));
}

void Collectives::agreeOn(const std::string &plan, const std::string &model) {
  std::string first = broadcast(plan);
  together([&] {
    if (plan != first)
      throw Error(Status::InvalidInput, model, ": rank 0 has ", first,
                  ", but rank ", transport.getRank(), " has ", plan,
                  "; start every rank with the same files and flags");
  });
}
