// Listens to what a pass says, so that a hit can say it again.

#include "Transcript.h"
#include "llvm/Support/SaveAndRestore.h"

#include <thread>

using namespace mlir;
using namespace mlir::baton;

static uint64_t countPrintedBytes() {
  return llvm::outs().tell() + llvm::errs().tell();
}

Transcript Transcript::of(MLIRContext *context, function_ref<void()> pass) {
  Transcript transcript;
  uint64_t expected = countPrintedBytes();
  bool forwarding = false;
  // Diagnostics from a pass's workers come back to its own thread, in order.
  ScopedDiagnosticHandler listener(
      context,
      [&, thread = std::this_thread::get_id()](Diagnostic &diagnostic) {
        if (std::this_thread::get_id() != thread || forwarding)
          return failure();
        auto add = [&](const Diagnostic &said, bool isAttached) {
          transcript.diagnostics.push_back(
              {said.getLocation(), said.getSeverity(), isAttached, said.str()});
        };
        add(diagnostic, false);
        for (const Diagnostic &note : diagnostic.getNotes())
          add(note, true);
        // Passed on from here, to learn how much its handler prints.
        llvm::SaveAndRestore guard(forwarding, true);
        uint64_t before = countPrintedBytes();
        context->getDiagEngine().emit(std::move(diagnostic));
        expected += countPrintedBytes() - before;
        return success();
      });
  pass();
  transcript.printed = countPrintedBytes() != expected;
  return transcript;
}

void baton::replay(const Messages &diagnostics) {
  for (auto next = diagnostics.begin(); next != diagnostics.end();) {
    Diagnostic diagnostic(next->loc, next->severity);
    diagnostic << Twine(next->text);
    for (++next; next != diagnostics.end() && next->isAttached; ++next)
      diagnostic.attachNote(next->loc) << Twine(next->text);
    MLIRContext *context = diagnostic.getLocation().getContext();
    context->getDiagEngine().emit(std::move(diagnostic));
  }
}
