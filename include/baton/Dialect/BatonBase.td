// The baton dialect, its ticket type, and what its ops have in common.

#ifndef BATON_DIALECT_BATONBASE_TD
#define BATON_DIALECT_BATONBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Baton_Dialect : Dialect {
  let name = "baton";
  let cppNamespace = "::mlir::baton";
  let summary = "Pipeline stages and the asynchronous transfers between them";
  let description = [{
    Every asynchronous op returns a ticket at once, and `baton.wait` redeems
    it. On each directed edge between two stages, a micro-batch's k-th send
    matches that micro-batch's k-th receive. Nothing is buffered: a send is
    complete only once its receive has been posted.

    Ops named `baton.internal.*` are made by the compiler. They may change in
    any release, and are not listed here. So may the attributes that are marked
    as internal.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def Baton_TicketType : TypeDef<Baton_Dialect, "Ticket"> {
  let mnemonic = "ticket";
  let summary = "a ticket for a transfer in flight";
  let description = [{
    `!baton.ticket<T>` stands for a tensor that will arrive, and
    `!baton.ticket<>` for a transfer that gives no value. Tickets may cross
    calls and `scf` regions. One that is never waited on is drained by the
    end of the run.
  }];
  let parameters = (ins OptionalParameter<"::mlir::RankedTensorType">:$payload);
  let hasCustomAssemblyFormat = 1;
}

def Baton_EmptyTicket
    : Type<And<[Baton_TicketType.predicate,
                CPred<"!::llvm::cast<::mlir::baton::TicketType>($_self).getPayload()">]>,
           "a ticket without a value", "::mlir::baton::TicketType">,
      BuildableType<"$_builder.getType<::mlir::baton::TicketType>(::mlir::RankedTensorType())">;

def Baton_ValueTicket
    : Type<And<[Baton_TicketType.predicate,
                CPred<"!!::llvm::cast<::mlir::baton::TicketType>($_self).getPayload()">]>,
           "a ticket for a tensor", "::mlir::baton::TicketType">;

def Baton_PeerKind : I32EnumAttr<"PeerKind", "how a transfer names its peer", [
    I32EnumAttrCase<"Next", 0, "next">,
    I32EnumAttrCase<"Prev", 1, "prev">,
    I32EnumAttrCase<"Stage", 2, "stage">]> {
  let cppNamespace = "::mlir::baton";
}

def Baton_Reduction : I32EnumAttr<"Reduction", "how a collective combines elements", [
    I32EnumAttrCase<"Sum", 1, "sum">,
    I32EnumAttrCase<"Max", 2, "max">,
    I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::mlir::baton";
}

def Baton_WorkKind : I32EnumAttr<"WorkKind", "what a stage does next", [
    I32EnumAttrCase<"Compute", 0, "compute">,
    I32EnumAttrCase<"Send", 1, "send">,
    I32EnumAttrCase<"Recv", 2, "recv">,
    I32EnumAttrCase<"Prefetch", 3, "prefetch">,
    I32EnumAttrCase<"Collective", 4, "collective">,
    I32EnumAttrCase<"Wait", 5, "wait">,
    I32EnumAttrCase<"Yield", 6, "yield">]> {
  let cppNamespace = "::mlir::baton";
  let genSpecializedAttr = 0;
}

def Baton_Combiner : I32EnumAttr<"Combiner", "how the elements of a row are combined", [
    I32EnumAttrCase<"Add", 0, "add">,
    I32EnumAttrCase<"Maximum", 1, "maximum">,
    I32EnumAttrCase<"Minimum", 2, "minimum">,
    I32EnumAttrCase<"MaxNum", 3, "maxnum">,
    I32EnumAttrCase<"MinNum", 4, "minnum">]> {
  let cppNamespace = "::mlir::baton";
}

def Baton_Routine : I32EnumAttr<"Routine", "what a GPU's library is asked for", [
    I32EnumAttrCase<"Attend", 0, "attend">,
    I32EnumAttrCase<"Convolve", 1, "convolve">]> {
  let cppNamespace = "::mlir::baton";
}

class Baton_InternalOp<string mnemonic, list<Trait> traits = []>
    : Op<Baton_Dialect, "internal." # mnemonic, traits>;

defvar Baton_Dimension = ConfinedAttr<I64Attr, [IntNonNegative]>;

// Ops that read and write this resource are never removed, merged or
// reordered by generic passes.
def Baton_Schedule : Resource<"::mlir::baton::ScheduleResource">;
def Baton_Ordered
    : MemoryEffects<[MemRead<Baton_Schedule>, MemWrite<Baton_Schedule>]>;

#endif // BATON_DIALECT_BATONBASE_TD
