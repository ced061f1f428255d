// A pass whose result has a digit from each thing that it depends on.

#include "Helper.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "mlir/IR/Builders.h"

#include <fstream>

#define GEN_PASS_DECL_STAMP
#define GEN_PASS_DEF_STAMP
#include "Passes.h.inc"

namespace {
struct Stamp : mlir::baton::FingerprintedPass<impl::StampBase<Stamp>> {
  using FingerprintedPass::FingerprintedPass;

  void describe(mlir::baton::PassInputs &inputs) const override {
    inputs.files = {script};
  }

  void transform() override {
    int sum = 0;
    std::ifstream(script.getValue()) >> sum;
    sum += 1 + kFromHeader + getFromHelper() + option;
    getOperation()->setAttr(
        "test.stamp", mlir::Builder(&getContext()).getI32IntegerAttr(sum));
  }
};

const mlir::PassRegistration<Stamp> kRegistration;
} // namespace
