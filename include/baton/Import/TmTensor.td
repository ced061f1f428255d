// The syntax of torch-mlir's tm_tensor ops, so that its files parse.

#ifndef BATON_IMPORT_TMTENSOR_TD
#define BATON_IMPORT_TMTENSOR_TD

include "mlir/IR/OpBase.td"

def Tm_Dialect : Dialect {
  let name = "tm_tensor";
  let cppNamespace = "::mlir::baton::tm_tensor";
}

// `before` is what is written ahead of the operands, and `after` what follows them.
class Tm_Op<string mnemonic, dag attributes, string before, string after>
    : Op<Tm_Dialect, mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs,
                            Variadic<AnyRankedTensor>:$outputs), attributes);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = before # " (`ins` `(` $inputs^ `:` type($inputs) `)`)? "
      # "`outs` `(` $outputs `:` type($outputs) `)` " # after # " `->` type($results)";
}

class Tm_OpWithBody<string mnemonic, dag attributes, string before>
    : Tm_Op<mnemonic, attributes, before, "$region"> {
  let regions = (region SizedRegion<1>:$region);
}

defvar Tm_Along = "`dimension` `(` $dimension `)`";

def Tm_AttentionOp : Tm_Op<"attention", (ins OptionalAttr<F64Attr>:$scale), "attr-dict", "">;
def Tm_ScanOp : Tm_OpWithBody<"scan", (ins I64Attr:$dimension, BoolAttr:$inclusive),
                              Tm_Along # " `inclusive` `(` $inclusive `)` attr-dict">;
def Tm_SortOp : Tm_OpWithBody<"sort", (ins I64Attr:$dimension), !strconcat("attr-dict ", Tm_Along)>;
def Tm_TopkOp : Tm_OpWithBody<"topk", (ins I64Attr:$dimension), !strconcat("attr-dict ", Tm_Along)>;
def Tm_ScatterOp : Tm_OpWithBody<"scatter",
    (ins DenseI64ArrayAttr:$dimension_map, DefaultValuedAttr<BoolAttr, "true">:$unique_indices),
    "attr-dict `unique_indices` `(` $unique_indices `)`">;

def Tm_YieldOp : Op<Tm_Dialect, "yield", [Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // BATON_IMPORT_TMTENSOR_TD
