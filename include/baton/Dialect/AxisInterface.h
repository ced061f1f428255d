// How the dimensions of one op's operands and results are related.

#ifndef BATON_DIALECT_AXISINTERFACE_H
#define BATON_DIALECT_AXISINTERFACE_H

#include "mlir/IR/OpDefinition.h"

namespace mlir::baton {

/// What is known of sizes. By itself it knows only constants.
class SizeFacts {
public:
  virtual ~SizeFacts() = default;
  virtual bool isConstant(OpFoldResult scalar, int64_t value);
  virtual bool isSizeOf(OpFoldResult scalar, Value tensor, int64_t dim);
};

/// An op's *factors* are like the letters of an einsum. Each dimension of each
/// *port*, which is an operand or a result, is a product of factors in
/// row-major order, and most are just one.
class AxisRule {
public:
  enum class Kind : uint8_t {
    /// A part of the operands gives the same part of the results.
    Parallel,
    /// Some result lacks it, and takes in all of it.
    Reduced,
    Mixed,
    /// No result has it, and the results for its parts add up to the whole.
    Summed
  };
  struct Factor {
    Kind kind;
    /// Why it is not parallel. `{0}` stands for the name of the axis.
    StringRef reason;
  };
  using Dim = SmallVector<unsigned, 1>;

  explicit AxisRule(Operation *op) : op(op) {
    ports.resize(op->getNumOperands() + op->getNumResults());
  }

  /// Factors are numbered from 0 as they are added.
  unsigned addParallel() { return add({Kind::Parallel, ""}); }
  unsigned addReduced() { return add({Kind::Reduced, "it reduces over {0}"}); }
  unsigned addSummed() { return add({Kind::Summed, "it sums over {0}"}); }
  /// `reason` must outlive the rule.
  unsigned addMixed(StringRef reason) { return add({Kind::Mixed, reason}); }

  /// Gives the port its next dimension.
  void append(unsigned port, ArrayRef<unsigned> dim) {
    ports[port].emplace_back(dim);
  }
  /// The results' ports follow the operands'.
  unsigned getResultPort(unsigned result) const {
    return op->getNumOperands() + result;
  }
  /// Gives each result of a destination-style op its destination's dimensions.
  void copyDestinations();

  /// The floating-point operations for each combination of its factors.
  void setCost(double operations) { cost = operations; }
  std::optional<double> getCost() const { return cost; }

  Value getValue(unsigned port) const;
  /// Empty for a port that is no tensor.
  ArrayRef<Dim> getDims(unsigned port) const { return ports[port]; }
  unsigned countPorts() const { return ports.size(); }
  const Factor &getFactor(unsigned factor) const { return factors[factor]; }

  struct Place {
    unsigned port;
    int64_t dim;
  };
  /// The first dimension that is `factor` and no other.
  std::optional<Place> findAlone(unsigned factor) const;
  /// Calls `visit` with pairs of dimensions that must have one size.
  void forEachEquality(function_ref<void(Place, Place)> visit) const;

private:
  unsigned add(Factor factor) {
    factors.push_back(factor);
    return factors.size() - 1;
  }

  Operation *op;
  std::optional<double> cost;
  SmallVector<Factor> factors;
  SmallVector<SmallVector<Dim, 4>, 0> ports;
};

} // namespace mlir::baton

#include "baton/Dialect/AxisInterface.h.inc"

#endif // BATON_DIALECT_AXISINTERFACE_H
