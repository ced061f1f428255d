// The tensor ops that models need and upstream MLIR lacks.

#ifndef BATON_DIALECT_EXTOPS_TD
#define BATON_DIALECT_EXTOPS_TD

include "baton/Dialect/AxisInterface.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Ext_Dialect : Dialect {
  let name = "baton_ext";
  let cppNamespace = "::mlir::baton::ext";
  let summary = "Tensor ops that upstream MLIR lacks";
  let description = [{
    These ops are in destination-passing style, as linalg's are. They stay whole
    while a program is cut and scheduled, and `baton-decompose` then rewrites
    all but one as upstream ops. The import reads torch-mlir's `tm_tensor` ops as these.
  }];
}

defvar Ext_Tensor = RankedTensorOf<[AnyInteger, Index, AnyFloat]>;
defvar Ext_Floats = RankedTensorOf<[AnyFloat]>;
defvar Ext_Indices = RankedTensorOf<[I32, I64, Index]>;
defvar Ext_Dimension = ConfinedAttr<I64Attr, [IntNonNegative]>;

class Ext_Shaped<list<Type> elements, int rank>
    : AnyTypeOf<[TensorRankOf<elements, [rank]>, MemRefRankOf<elements, [rank]>], "",
                "::mlir::ShapedType">;

class Ext_Op<string mnemonic, string destinations, list<Trait> traits>
    : Op<Ext_Dialect, mnemonic, traits # [
        DestinationStyleOpInterface, DeclareOpInterfaceMethods<AxisOpInterface>]> {
  let hasVerifier = 1;
  let extraClassDeclaration =
      "::mlir::MutableOperandRange getDpsInitsMutable() { return " # destinations # "; }";
}

class Ext_OpWithBody<string mnemonic, string destinations, list<Trait> traits = []>
    : Ext_Op<mnemonic, destinations, traits # [
        RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">]> {
  let regions = (region SizedRegion<1>:$region);
}

def Ext_AttentionOp : Ext_Op<"attention", "getOutputMutable()", [
    Pure, AllTypesMatch<["output", "result"]>,
    AllElementTypesMatch<["query", "key", "value", "output"]>]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Computes `softmax(scale * query * transpose(key) + mask) * value`. The last
    two dimensions are the positions and the features, and the one before them,
    if there is one, is the heads. The query may have a multiple of the key's
    heads; neighbouring heads then share a key and a value.

    `scale` is by default one over the root of the query's features. The mask
    has the shape of the scores, with 1 for any dimension along which it is the
    same. One of floats is added, and one of `i1` is true where a query sees a
    key. With `causal`, query `i` sees only the keys up to `i`. A query that sees
    no key gives zeros. Narrow floats are computed in f32 and rounded once.

    ```mlir
    %y = baton_ext.attention {causal}
        ins(%q, %k, %v : tensor<2x8x5x16xf32>, tensor<2x2x5x16xf32>, tensor<2x2x5x16xf32>)
        outs(%empty : tensor<2x8x5x16xf32>)
    ```
  }];
  let arguments = (ins Ext_Floats:$query, Ext_Floats:$key, Ext_Floats:$value,
                       Optional<RankedTensorOf<[I1, AnyFloat]>>:$mask, Ext_Floats:$output,
                       OptionalAttr<F64Attr>:$scale, UnitAttr:$causal);
  let results = (outs Ext_Floats:$result);
  let assemblyFormat = [{
    attr-dict `ins` `(` $query `,` $key `,` $value `:` type($query) `,` type($key) `,` type($value) `)`
    (`mask` `(` $mask^ `:` type($mask) `)`)? `outs` `(` $output `:` type($output) `)`
  }];
}

def Ext_ScanOp : Ext_OpWithBody<"scan", "getOutputMutable()", [
    AllTypesMatch<["output", "result"]>, AllElementTypesMatch<["input", "output"]>]> {
  let summary = "Running totals along a dimension";
  let description = [{
    The first result along `dimension` is the first element. Each later one is
    what the body makes of the result before it and its own element.

    ```mlir
    %sums = baton_ext.scan dimension(1) ins(%x : tensor<2x5xf32>) outs(%empty : tensor<2x5xf32>) {
    ^bb0(%total: f32, %element: f32):
      %sum = arith.addf %total, %element : f32
      baton_ext.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Ext_Tensor:$input, Ext_Tensor:$output, Ext_Dimension:$dimension);
  let results = (outs Ext_Tensor:$result);
  let assemblyFormat = [{
    `dimension` `(` $dimension `)` attr-dict `ins` `(` $input `:` type($input) `)`
    `outs` `(` $output `:` type($output) `)` $region
  }];
}

def Ext_SortOp : Ext_OpWithBody<"sort", "getOutputsMutable()", [
    RangedTypesMatchWith<"the results have the operands' types", "outputs", "results",
                         "::llvm::to_vector($_self)">]> {
  let summary = "Sorts tensors of one shape together, stably";
  let description = [{
    The body takes two elements of each operand in turn, and tells whether the
    first belongs before the second. It may be strict or not, but it must order
    all elements, NaNs too. Those that tie keep their order.

    ```mlir
    %keys, %payload = baton_ext.sort dimension(0) outs(%k, %p : tensor<9xi32>, tensor<9xf32>) {
    ^bb0(%k0: i32, %k1: i32, %p0: f32, %p1: f32):
      %less = arith.cmpi slt, %k0, %k1 : i32
      baton_ext.yield %less : i1
    }
    ```
  }];
  let arguments = (ins Variadic<Ext_Tensor>:$outputs, Ext_Dimension:$dimension);
  let results = (outs Variadic<Ext_Tensor>:$results);
  let assemblyFormat = [{
    `dimension` `(` $dimension `)` attr-dict `outs` `(` $outputs `:` type($outputs) `)` $region
  }];
}

def Ext_TopkOp : Ext_OpWithBody<"topk", "{*this, 1, 2}", [
    AllTypesMatch<["values", "top"]>, AllTypesMatch<["indices", "positions"]>,
    AllElementTypesMatch<["input", "values"]>]> {
  let summary = "The first elements in an order, and where they were";
  let description = [{
    Gives as many elements along `dimension` as the destinations have room for.
    The body orders two elements, as that of `baton_ext.sort` does.

    ```mlir
    %top, %where = baton_ext.topk dimension(1) ins(%x : tensor<4x9xi32>)
        outs(%values, %indices : tensor<4x2xi32>, tensor<4x2xi64>) {
    ^bb0(%a: i32, %b: i32):
      %greater = arith.cmpi sgt, %a, %b : i32
      baton_ext.yield %greater : i1
    }
    ```
  }];
  let arguments = (ins Ext_Tensor:$input, Ext_Tensor:$values, Ext_Indices:$indices,
                       Ext_Dimension:$dimension);
  let results = (outs Ext_Tensor:$top, Ext_Indices:$positions);
  let assemblyFormat = [{
    `dimension` `(` $dimension `)` attr-dict `ins` `(` $input `:` type($input) `)`
    `outs` `(` $values `,` $indices `:` type($values) `,` type($indices) `)` $region
  }];
}

def Ext_ScatterOp : Ext_OpWithBody<"scatter", "getOutputMutable()", [
    AllTypesMatch<["output", "result"]>, AllElementTypesMatch<["updates", "output"]>]> {
  let summary = "Combines elements into places that a tensor names";
  let description = [{
    Each update goes to its own place in the destination, except that along
    `dimension` it goes where its index says. The indices have the shape of the
    updates, with 1 for any other dimension along which they are the same. The
    body takes an update and the value so far. Updates to one place are applied
    in order, so the result is the same on every run. An index that is out of
    range fails the run.

    ```mlir
    %y = baton_ext.scatter dimension(0) ins(%rows, %where : tensor<3x8xf32>, tensor<3x1xi64>)
        outs(%x : tensor<10x8xf32>) {
    ^bb0(%update: f32, %total: f32):
      %sum = arith.addf %total, %update : f32
      baton_ext.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Ext_Tensor:$updates, Ext_Indices:$indices, Ext_Tensor:$output,
                       Ext_Dimension:$dimension);
  let results = (outs Ext_Tensor:$result);
  let assemblyFormat = [{
    `dimension` `(` $dimension `)` attr-dict
    `ins` `(` $updates `,` $indices `:` type($updates) `,` type($indices) `)`
    `outs` `(` $output `:` type($output) `)` $region
  }];
}

def Ext_RoutedMatmulOp : Ext_Op<"routed_matmul", "getOutputMutable()", [
    Pure, AllTypesMatch<["output", "result"]>, AllElementTypesMatch<["rows", "weights", "output"]>]> {
  let summary = "Multiplies each row by the matrix that it is routed to";
  let description = [{
    Computes `result[r, n] = sum over k of rows[r, k] * weights[routes[r], n, k]`,
    which is a layer of a mixture of experts. A row whose route names no matrix
    gives zeros. Narrow floats are summed in f32 and rounded once.

    ```mlir
    %y = baton_ext.routed_matmul
        ins(%x, %experts, %routes : tensor<6x16xf32>, tensor<4x32x16xf32>, tensor<6xi64>)
        outs(%empty : tensor<6x32xf32>)
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnyFloat]>:$rows, 3DTensorOf<[AnyFloat]>:$weights,
                       1DTensorOf<[I32, I64, Index]>:$routes, 2DTensorOf<[AnyFloat]>:$output);
  let results = (outs 2DTensorOf<[AnyFloat]>:$result);
  let assemblyFormat = [{
    attr-dict `ins` `(` $rows `,` $weights `,` $routes `:` type($rows) `,` type($weights) `,`
    type($routes) `)` `outs` `(` $output `:` type($output) `)`
  }];
}

def Ext_PagedAttentionOp : Ext_Op<"paged_attention", "{*this, getNumOperands() - 2, 2}", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Causal attention over keys and values that are kept in pages";
  let description = [{
    The first two dimensions of the `query`, `key`, `value` and `output` count
    tokens, and the other two are the heads and the features. Each token has a
    position in some sequence. The op stores its key and its value, and then
    attends to those of the positions up to its own, or to the last `window` of
    them. A token with a negative position is padding, and gives zeros.

    Position `p` is in slot `p % 16` of the page `table[start + p / 16]`, where
    `start` is the token's element of `starts`. `pages` is pages x the key's heads
    x (the key's and the value's features) x 16. Within a head lie the keys as
    features x slots, and then the values as slots x features. They may be of a
    narrower type. A page or an entry that does not exist fails the run. No token
    may store what an earlier one reads, so the op can be split along its first
    dimension if the parts run in order.

    A score is the product times `scale`, and with a `cap` it is then
    `cap * tanh(score / cap)`. `sinks` has one more score for each head, whose value
    is zero. This op has kernels of its own, so `baton-decompose` leaves it.

    ```mlir
    %updated, %y = baton_ext.paged_attention {scale = 0.25 : f64}
        ins(%q, %k, %v : tensor<1x5x4x16xf32>, tensor<1x5x2x16xf32>, tensor<1x5x2x16xf32>)
        at(%positions, %starts, %table : tensor<1x5xi32>, tensor<1x5xi32>, tensor<8xi32>)
        outs(%pages, %empty : tensor<64x2x32x16xf16>, tensor<1x5x4x16xf32>)
        -> tensor<64x2x32x16xf16>, tensor<1x5x4x16xf32>
    ```
  }];
  defvar Floats = [F16, BF16, F32];
  let arguments = (ins Ext_Shaped<Floats, 4>:$query, Ext_Shaped<Floats, 4>:$key,
                       Ext_Shaped<Floats, 4>:$value, Ext_Shaped<[I32], 2>:$positions,
                       Ext_Shaped<[I32], 2>:$starts, Ext_Shaped<[I32], 1>:$table,
                       Optional<Ext_Shaped<Floats, 1>>:$sinks, Ext_Shaped<Floats, 4>:$pages,
                       Ext_Shaped<Floats, 4>:$output, F64Attr:$scale,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
                       OptionalAttr<F64Attr>:$cap);
  let results = (outs Variadic<Ext_Floats>:$results);
  let assemblyFormat = [{
    attr-dict `ins` `(` $query `,` $key `,` $value `:` type($query) `,` type($key) `,` type($value) `)`
    `at` `(` $positions `,` $starts `,` $table `:` type($positions) `,` type($starts) `,` type($table) `)`
    (`sinks` `(` $sinks^ `:` type($sinks) `)`)?
    `outs` `(` $pages `,` $output `:` type($pages) `,` type($output) `)` (`->` type($results)^)?
  }];
}

def Ext_YieldOp : Op<Ext_Dialect, "yield", [
    Pure, Terminator, ParentOneOf<["ScanOp", "SortOp", "TopkOp", "ScatterOp"]>]> {
  let summary = "Ends the body of one of these ops";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* It yields nothing, which the verifier refuses. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // BATON_DIALECT_EXTOPS_TD
