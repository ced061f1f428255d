// A program's inputs, checked against its signature.

#ifndef BATON_RUNTIME_SESSION_INPUTS_H
#define BATON_RUNTIME_SESSION_INPUTS_H

#include "common/Manifest.h"

namespace baton {

std::vector<Tensor> readInputs(const Manifest &manifest,
                               const std::vector<std::string> &paths);

/// The same on every call: small floats, and integers that are 0 or 1 so that
/// they are valid indices. Each `?` is `size`.
std::vector<Tensor> makeRandomInputs(const Manifest &manifest, int64_t size);

/// Checks the sizes that the program ties together. The `inputs` are whole, or
/// else one rank's. There is a name for each, or one for all.
void checkSizesAgree(const Manifest &manifest, std::span<const Tensor> inputs,
                     std::span<const std::string> names, bool areWhole = true);

/// A size of one of the whole `inputs`, as one rank has it.
int64_t getRankSize(const Manifest &manifest, std::span<const Tensor> inputs,
                    size_t input, size_t dim);
/// What `rank` has of the whole `inputs`.
std::vector<Tensor> shardInputs(const Manifest &manifest,
                                std::vector<Tensor> inputs, int rank);

} // namespace baton

#endif // BATON_RUNTIME_SESSION_INPUTS_H
