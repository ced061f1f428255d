// A program's generator, as Python drives it.

#ifndef BATON_PYTHON_GENERATION_H
#define BATON_PYTHON_GENERATION_H

#include <nanobind/nanobind.h>

namespace baton::python {

void defineGenerator(nanobind::module_ &module);

} // namespace baton::python

#endif // BATON_PYTHON_GENERATION_H
