// What the ranks on one host share.

#include "drivers/host/Neighbours.h"
#include "common/Error.h"
#include "hal/Collectives.h"

#include <algorithm>
#include <sched.h>
#include <sys/utsname.h>
#include <thread>

using namespace baton;

std::string baton::getHostName() {
  utsname system = {};
  uname(&system);
  return system.nodename;
}

/// How many ranks are in the same `place`, and how many of those come first.
static std::pair<int, int> countNeighbours(Transport &transport,
                                           const std::string &place) {
  Collectives group(transport);
  std::vector<std::string> places = group.gather(place);
  auto count = [&](size_t rank) {
    return concat(std::ranges::count(places, places[rank]), ' ',
                  std::count(places.data(), &places[rank], places[rank]));
  };
  for (size_t peer = 1; peer < places.size(); ++peer)
    group.send(static_cast<int>(peer), count(peer));
  std::pair<int, int> counts;
  std::istringstream(transport.getRank() == 0 ? count(0) : group.receive(0)) >>
      counts.first >> counts.second;
  return counts;
}

int baton::findLocalRank(Transport &transport) {
  return countNeighbours(transport, getHostName()).second;
}

unsigned baton::shareCores(Transport &transport) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
  unsigned count =
      known ? CPU_COUNT(&cores) : std::thread::hardware_concurrency();
  std::string place = getHostName();
  place.append(reinterpret_cast<const char *>(&cores), sizeof cores);
  return std::max(count / countNeighbours(transport, place).first, 1U);
}
