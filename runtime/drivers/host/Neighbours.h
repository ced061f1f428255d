// What the ranks on one host share.

#ifndef BATON_RUNTIME_DRIVERS_HOST_NEIGHBOURS_H
#define BATON_RUNTIME_DRIVERS_HOST_NEIGHBOURS_H

#include "hal/Transport.h"

#include <string>

namespace baton {

std::string getHostName();

/// Every rank calls these together.
int findLocalRank(Transport &transport);
/// This rank's share of the cores that it may run on.
unsigned shareCores(Transport &transport);

} // namespace baton

#endif // BATON_RUNTIME_DRIVERS_HOST_NEIGHBOURS_H
