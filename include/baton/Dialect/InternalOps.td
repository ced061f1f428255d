// The ops that only the compiler makes. None is part of the public interface.

#ifndef BATON_DIALECT_INTERNALOPS_TD
#define BATON_DIALECT_INTERNALOPS_TD

include "baton/Dialect/KernelOps.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Baton_InputSizeOp : Baton_InternalOp<"input_size", [Pure]> {
  let summary = "A size of one of the program's inputs, for the whole batch";
  let description = [{
    Made by `baton-import`. Every stage can read it, whether or not the stage
    takes that input.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$input,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$dim);
  let results = (outs Index:$size);
  let assemblyFormat = "$input `dim` $dim attr-dict";
}

def Baton_MicrobatchOp : Baton_InternalOp<"microbatch", [Pure]> {
  let summary = "The rows of the batch that the running micro-batch covers";
  let description = [{ Made by `baton-split-batch`. }];
  let results = (outs Index:$offset, Index:$rows);
  let assemblyFormat = "attr-dict";
}

def Baton_RegroupOp : Baton_InternalOp<"regroup", [Baton_Ordered]> {
  let summary = "Yields until every member of the chain has regrouped or ended";
  let description = [{
    They then resume in the order of their micro-batches. Made by
    `baton-schedule` after yields whose number depends on the data.
  }];
  let assemblyFormat = "attr-dict";
}

def Baton_ExternalOp : Baton_InternalOp<"external", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A call of the user's own kernel, on tensors or on buffers";
  let description = [{
    Made by `baton-import` from a call of a function that is only declared. It
    overwrites `outputs`. For a rowwise function, `rows` says of each operand
    whether its first dimension is the batch. One that `has_effects` is never
    dropped or merged.
  }];
  let arguments = (ins StrAttr:$function, Variadic<AnyShaped>:$inputs,
                       Variadic<AnyShaped>:$outputs,
                       OptionalAttr<DenseBoolArrayAttr>:$rows,
                       UnitAttr:$has_effects);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $function `(` $inputs `)` `into` $outputs (`rows` $rows^)? attr-dict `:`
    `(` type($inputs) `)` (`into` type($outputs)^)? (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
    bool hasRows(unsigned operand) { return getRows() && (*getRows())[operand]; }
  }];
  let hasVerifier = 1;
}

// The rest exist from `baton-bufferize` on.

class Baton_BufferOp<string mnemonic>
    : Baton_InternalOp<mnemonic, [Baton_Ordered]> {
  let results = (outs AnyMemRef:$buffer);
  let hasVerifier = 1;
}

def Baton_ArenaOp : Baton_BufferOp<"arena"> {
  let summary = "The running micro-batch's scratch memory";
  let arguments = (ins Variadic<Index>:$sizes);
  let assemblyFormat = "`(` $sizes `)` attr-dict `:` type($buffer)";
}

def Baton_MessageBufferOp : Baton_BufferOp<"message_buffer"> {
  let summary = "Memory that outlives the function until it has been sent";
  let arguments = (ins Variadic<Index>:$sizes);
  let assemblyFormat = "`(` $sizes `)` attr-dict `:` type($buffer)";
}

def Baton_ResultBufferOp : Baton_BufferOp<"result_buffer"> {
  let summary = "Where the running micro-batch writes a function's result";
  let arguments = (ins I64Attr:$index, Variadic<Index>:$sizes);
  let assemblyFormat = "$index `(` $sizes `)` attr-dict `:` type($buffer)";
}

def Baton_SendBufferOp : Baton_InternalOp<"send_buffer", [Baton_Ordered]> {
  let summary = "`baton.send` of a message buffer";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer,
                       Baton_PeerKind:$peer, OptionalAttr<I64Attr>:$stage);
  let results = (outs Baton_EmptyTicket:$ticket);
  let assemblyFormat = [{
    $buffer `to` custom<Peer>($peer, $stage) attr-dict `:` type($buffer)
  }];
}

def Baton_CountedAllToAllOp : Baton_InternalOp<"all_to_all"> {
  let summary = "An all-to-all whose counts depend on the data";
  let description = [{
    Made by `baton-split-rows`. Rank `i` sends `counts[i, j]` rows to rank `j`, or
    `counts[j, i]` if they are going `back`. All ranks must have the same `counts`.
    The rows leave and arrive in the order of the ranks, and zeros follow them.
    The result has room for every rank's operand, or going `back` for one rank's
    share of it.
  }];
  let arguments = (ins AnyRankedTensor:$value, 2DTensorOf<[I64]>:$counts, UnitAttr:$back);
  let results = (outs Baton_ValueTicket:$ticket);
  let assemblyFormat = [{
    (`back` $back^)? $value `counts` $counts attr-dict `:` type($value) `,` type($counts) `->`
    custom<Payload>(type($ticket))
  }];
  let hasVerifier = 1;
}

def Baton_CollectiveBufferOp
    : Baton_InternalOp<"collective_buffer", [Baton_Ordered]> {
  let summary = "Any collective, of a message buffer";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer,
                       Arg<Optional<AnyMemRef>, "", [MemRead]>:$counts,
                       OptionalAttr<Baton_Reduction>:$reduction,
                       OptionalAttr<I64Attr>:$split, OptionalAttr<I64Attr>:$concat);
  let results = (outs Baton_ValueTicket:$ticket);
  let assemblyFormat = [{
    ($reduction^)? $buffer (`split` $split^)? (`concat` $concat^)?
    (`counts` `(` $counts^ `:` type($counts) `)`)? attr-dict `:` type($buffer) `->` custom<Payload>(type($ticket))
  }];
}

def Baton_OffloadBufferOp : Baton_InternalOp<"offload_buffer", [Baton_Ordered]> {
  let summary = "`baton.offload` of message buffers";
  let description = [{ The `awaited` keys are kept for a reload. }];
  let arguments = (ins StrArrayAttr:$keys, StrArrayAttr:$awaited,
                       Arg<Variadic<AnyMemRef>, "", [MemRead]>:$buffers);
  let results = (outs Baton_EmptyTicket:$ticket);
  let assemblyFormat = [{
    $keys `awaited` $awaited $buffers attr-dict (`:` type($buffers)^)?
  }];
}

def Baton_ReloadBufferOp : Baton_InternalOp<"reload_buffer", [Baton_Ordered]> {
  let summary = "`baton.reload`, which if it is the `last` gives the key up";
  let arguments = (ins StrAttr:$key, UnitAttr:$last);
  let results = (outs Baton_ValueTicket:$ticket);
  let assemblyFormat = "$key (`last` $last^)? attr-dict `:` custom<Payload>(type($ticket))";
}

def Baton_UseWeightsOp : Baton_InternalOp<"use_weights", [Baton_Ordered]> {
  let summary = "Brings in a group of streamed weights, and starts on the next";
  let description = [{
    They stay until the next turn or the next such op. Made by
    `baton-fit-memory`.
  }];
  let arguments = (ins I64Attr:$group);
  let assemblyFormat = "$group attr-dict";
}

def Baton_WaitBufferOp : Baton_InternalOp<"wait_buffer", [Baton_Ordered]> {
  let summary = "`baton.wait` that gives the received buffer, read-only";
  let arguments = (ins Baton_ValueTicket:$ticket);
  let results = (outs AnyMemRef:$buffer);
  let assemblyFormat = [{
    $ticket attr-dict `:` qualified(type($ticket)) `->` type($buffer)
  }];
}

def Baton_ReleaseOp : Baton_InternalOp<"release", [Baton_Ordered]> {
  let summary = "Gives up a transfer's buffer before the micro-batch ends";
  let description = [{
    The buffer is reused once the transfer is complete, so that a loop of
    transfers needs no more memory than it has in flight.
  }];
  let arguments = (ins Baton_TicketType:$ticket);
  let assemblyFormat = "$ticket attr-dict `:` qualified(type($ticket))";
}

def Baton_LaunchOp : Baton_InternalOp<"launch", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on the rank's device";
  let description = [{
    The kernel takes a range `[begin, end)` of the `tasks`, then the arguments.
    `work` estimates the cost of all tasks in floating-point operations. A kernel
    in a nested module takes only the arguments, and runs on a GPU with a thread
    for each task.
  }];
  let arguments = (ins SymbolRefAttr:$kernel, Index:$tasks, Index:$work,
                       Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    $kernel `tasks` $tasks `work` $work
    (`(` $arguments^ `:` type($arguments) `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    bool isOnGpu() { return !getKernel().getNestedReferences().empty(); }
  }];
}

def Baton_LibraryCallOp : Baton_InternalOp<"library_call"> {
  let summary = "Offers attention or a convolution to a GPU's library";
  let description = [{
    The `members` are those of the structure that `abi.h` has for the `routine`,
    with a buffer for each `BatonStrided`. It gives whether the library took the work.
  }];
  let arguments = (ins Baton_Routine:$routine, Variadic<AnyType>:$members);
  let results = (outs I1:$taken);
  let assemblyFormat = "$routine `(` $members `:` type($members) `)` attr-dict";
}

// These two are made by `baton-separate-memory`.

def Baton_ReadOp : Baton_InternalOp<"read", [
    TypesMatchWith<"the value has the element's type", "element", "value",
                   "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">]> {
  let summary = "Waits for the GPU, and gives the host one element";
  let arguments = (ins Arg<MemRefRankOf<[AnyType], [0]>, "", [MemRead]>:$element);
  let results = (outs AnyType:$value);
  let assemblyFormat = "$element attr-dict `:` type($element)";
}

def Baton_MirrorOp : Baton_InternalOp<"mirror", [
    Pure, AllTypesMatch<["constant", "copy"]>]> {
  let summary = "The GPU's copy of a constant";
  let arguments = (ins AnyStaticShapeMemRef:$constant);
  let results = (outs AnyStaticShapeMemRef:$copy);
  let assemblyFormat = "$constant attr-dict `:` type($constant)";
}

#endif // BATON_DIALECT_INTERNALOPS_TD
