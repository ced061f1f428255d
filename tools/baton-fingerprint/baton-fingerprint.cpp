// Writes the fingerprints of the passes in some objects, as an ELF note.
//
// A pass's fingerprint covers the sources of its own object, and of every
// object that its undefined symbols lead to.

#include "../../lib/PassCache/Effects.h"
#include "Sources.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

#include <map>

using namespace llvm;
using namespace mlir::baton;

namespace {
struct Object {
  Digest digest;
  unsigned effects = 0;
  std::vector<std::string> imports;
  /// Those that it defines.
  std::vector<std::string> globals;
};

class Program {
public:
  explicit Program(Sources &sources) : sources(sources) {}

  void addFile(const std::string &path);
  std::string describe() const;

private:
  void addObject(const object::Binary &binary, std::optional<Digest> source);
  std::string describe(StringRef name, ArrayRef<size_t> roots) const;

  Sources &sources;
  std::vector<Object> objects;
  StringMap<std::vector<size_t>> definers;
  /// The classes that may be passes, by their mangled names.
  std::map<std::string, std::vector<size_t>> classes;
  /// Whether some code is not machine code, as with link-time optimisation.
  bool isOpaque = false;
};
} // namespace

static ExitOnError exitOnError("baton-fingerprint: error: ");

static bool isMutableData(const object::SymbolRef &symbol) {
  const auto *file = dyn_cast<object::ELFObjectFileBase>(symbol.getObject());
  object::section_iterator section = exitOnError(symbol.getSection());
  return file && section != file->section_end() &&
         object::ELFSymbolRef(symbol).getSize() > 0 &&
         (object::ELFSectionRef(*section).getFlags() & ELF::SHF_WRITE) &&
         !exitOnError(section->getName()).starts_with(".data.rel.ro");
}

void Program::addObject(const object::Binary &binary,
                        std::optional<Digest> source) {
  const auto *file = dyn_cast<object::ObjectFile>(&binary);
  isOpaque |= !file;
  // The cache itself identifies shared libraries.
  if (!file || !file->isRelocatableObject())
    return;
  Object &object = objects.emplace_back();
  object.digest = source ? *source : Digest::of(file->getData());
  SmallVector<StringRef> vtables;
  for (const object::SymbolRef &symbol : file->symbols()) {
    StringRef name = exitOnError(symbol.getName());
    uint32_t flags = exitOnError(symbol.getFlags());
    isOpaque |= name == "__gnu_lto_slim";
    if (flags & object::SymbolRef::SF_Undefined) {
      object.imports.emplace_back(name);
      object.effects |= getEffects(name);
      continue;
    }
    if (flags & object::SymbolRef::SF_Global)
      definers[name].push_back(objects.size() - 1);
    if (mayBeSetting(name) && isMutableData(symbol))
      object.globals.emplace_back(name);
    if (name.consume_front("_ZTV"))
      vtables.push_back(name);
  }
  if (is_contained(object.imports, "_ZN4mlir4Pass6anchorEv"))
    for (StringRef name : vtables)
      classes[name.str()].push_back(objects.size() - 1);
}

void Program::addFile(const std::string &path) {
  std::unique_ptr<MemoryBuffer> buffer =
      exitOnError(errorOrToExpected(MemoryBuffer::getFile(path)));
  Expected<std::unique_ptr<object::Binary>> binary =
      object::createBinary(*buffer);
  // Such as a precompiled header, or a linker script.
  if (!binary) {
    isOpaque |= path.ends_with(".o");
    return consumeError(binary.takeError());
  }
  const auto *archive = dyn_cast<object::Archive>(binary->get());
  if (!archive)
    return addObject(**binary, sources.hash(path));
  Error error = Error::success();
  for (const object::Archive::Child &child : archive->children(error)) {
    Expected<std::unique_ptr<object::Binary>> member = child.getAsBinary();
    isOpaque |= !member;
    if (member)
      addObject(**member, std::nullopt);
    else
      consumeError(member.takeError());
  }
  exitOnError(std::move(error));
}

std::string Program::describe(StringRef name, ArrayRef<size_t> roots) const {
  SetVector<size_t> reached(roots.begin(), roots.end());
  std::vector<Digest> digests;
  unsigned effects = 0;
  std::string global;
  for (size_t i = 0; i < reached.size(); ++i) {
    const Object &object = objects[reached[i]];
    digests.push_back(object.digest);
    effects |= object.effects;
    if (global.empty() && !object.globals.empty())
      global = " " + object.globals.front();
    for (const std::string &symbol : object.imports)
      if (auto found = definers.find(symbol); found != definers.end())
        reached.insert_range(found->second);
  }
  sort(digests);
  Hasher hasher;
  hasher.add(name);
  for (const Digest &digest : digests)
    hasher.add(digest);
  return (name + " " + hasher.finish().toHex() + " " + Twine(effects) + global +
          "\n")
      .str();
}

std::string Program::describe() const {
  // Without a note, the cache falls back on the hash of the whole binary.
  if (isOpaque)
    return "";
  std::vector<size_t> all, dialects;
  for (auto [index, object] : enumerate(objects)) {
    all.push_back(index);
    if (object.effects & ExtendsDialects)
      dialects.push_back(index);
  }
  std::string text = describe(kAllSources, all);
  if (!dialects.empty())
    text += describe(kDialectSources, dialects);
  for (const auto &[name, roots] : classes)
    text += describe(name, roots);
  return text;
}

static Error writeNote(StringRef text, raw_ostream &os) {
  os << ".section .note.baton,\"a\",%note\n.balign 4\n.long "
     << kNoteOwner.size() + 1 << ", " << text.size() << ", 1\n.asciz \""
     << kNoteOwner << "\"\n.balign 4\n.ascii \"";
  os.write_escaped(text);
  os << "\"\n.balign 4\n.section .note.GNU-stack,\"\",%progbits\n";
  return Error::success();
}

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  cl::OptionCategory category("Options");
  cl::cat own(category);
  cl::list<std::string> inputs(cl::Positional, cl::desc("OBJECTS..."), own);
  cl::opt<std::string> output("o", cl::Required,
                              cl::desc("The assembly file to write"), own);
  cl::opt<std::string> sourceRoot("source-root", cl::Required, own,
                                  cl::desc("The top of the source tree"));
  cl::opt<std::string> buildRoot("build-root", cl::Required, own,
                                 cl::desc("Where compile_commands.json is"));
  cl::list<std::string> upstream("upstream", own,
                                 cl::desc("A directory of LLVM's headers"));
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Run by baton_add_fingerprints\n");

  Sources sources(sourceRoot, buildRoot, upstream);
  Program program(sources);
  for (const std::string &input : inputs)
    program.addFile(input);
  exitOnError(writeToOutput(output, [&](raw_ostream &os) {
    return writeNote(program.describe(), os);
  }));
}
