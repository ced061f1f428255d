// What the runtime's threads may do with Python, which mostly runs without
// them.

#ifndef BATON_PYTHON_INTERPRETER_H
#define BATON_PYTHON_INTERPRETER_H

#include <chrono>
#include <nanobind/nanobind.h>

namespace nb = nanobind;

namespace baton::python {

/// A caller that waits looks for Ctrl-C this often.
constexpr std::chrono::milliseconds kSignalInterval{50};

/// Throws what a signal's handler has raised. The caller has released the GIL.
inline void checkSignals() {
  nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

} // namespace baton::python

#endif // BATON_PYTHON_INTERPRETER_H
