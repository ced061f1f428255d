// Connects ranks that are threads of one process.

#ifndef BATON_RUNTIME_DRIVERS_HOST_THREADTRANSPORT_H
#define BATON_RUNTIME_DRIVERS_HOST_THREADTRANSPORT_H

#include "hal/Transport.h"

#include <memory>
#include <vector>

namespace baton {

/// One transport for each rank.
std::vector<std::unique_ptr<Transport>> makeThreadTransports(int ranks);

} // namespace baton

#endif // BATON_RUNTIME_DRIVERS_HOST_THREADTRANSPORT_H
