// The interface through which an op says how its dimensions are related.

#ifndef BATON_DIALECT_AXISINTERFACE_TD
#define BATON_DIALECT_AXISINTERFACE_TD

include "mlir/IR/OpBase.td"

def AxisOpInterface : OpInterface<"AxisOpInterface"> {
  let cppNamespace = "::mlir::baton";
  let description = [{
    Tells which dimensions of an op's operands and results are the same axis,
    and along which of those the op can be split.
  }];
  let methods = [
    InterfaceMethod<"The op's rule. `facts` knows more of the sizes than the types do.",
                    "::mlir::baton::AxisRule", "getAxisRule",
                    (ins "::mlir::baton::SizeFacts &":$facts)>];
}

#endif // BATON_DIALECT_AXISINTERFACE_TD
