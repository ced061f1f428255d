// A transport over a Python object whose sends and receives block.

#ifndef BATON_PYTHON_LINKTRANSPORT_H
#define BATON_PYTHON_LINKTRANSPORT_H

#include "Interpreter.h"
#include "hal/Transport.h"

#include <memory>

namespace baton::python {

/// `link` is a `Link` of _launchers.py. The caller holds the GIL, and releases
/// it before it uses or destroys the transport.
std::unique_ptr<Transport> makeLinkTransport(nb::object link);

} // namespace baton::python

#endif // BATON_PYTHON_LINKTRANSPORT_H
