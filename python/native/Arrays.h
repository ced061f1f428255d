// Converts between the runtime's tensors and Python's, without copies.

#ifndef BATON_PYTHON_ARRAYS_H
#define BATON_PYTHON_ARRAYS_H

#include "Interpreter.h"
#include "common/Tensor.h"

#include <nanobind/ndarray.h>

namespace baton::python {

using Array = nb::ndarray<nb::ro>;

/// Makes `view` show the array, whose elements must be `element`s. Errors name
/// the `role` and the `index`.
void borrow(const Array &array, ElementType element, std::string_view role,
            size_t index, Tensor &view);
/// The same, for an array on the host with any elements.
Tensor borrowWeight(const Array &array, const std::string &name);

/// An object that speaks DLPack, and shares the ownership of the data.
nb::object lend(const Tensor &tensor);

} // namespace baton::python

#endif // BATON_PYTHON_ARRAYS_H
