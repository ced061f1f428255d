// Listens to what a pass says, so that a hit can say it again.

#ifndef BATON_LIB_PASSCACHE_TRANSCRIPT_H
#define BATON_LIB_PASSCACHE_TRANSCRIPT_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::baton {

struct Message {
  bool operator==(const Message &) const = default;

  Location loc;
  DiagnosticSeverity severity;
  /// Whether it is a note on the diagnostic before it.
  bool isAttached;
  std::string text;
};
using Messages = std::vector<Message>;

struct Transcript {
  /// Runs `pass`, whose diagnostics still reach their handlers at once.
  static Transcript of(MLIRContext *context, function_ref<void()> pass);

  Messages diagnostics;
  /// Whether anything else went to LLVM's standard streams meanwhile.
  bool printed = false;
};

void replay(const Messages &diagnostics);

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_TRANSCRIPT_H
