// Fingerprints of the code that this process has loaded, from its ELF headers.

#include "LoadedCode.h"
#include "Effects.h"
#include "mlir/IR/Dialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <list>
#include <mutex>

#include <link.h>

using namespace mlir;
using namespace mlir::baton;
using Origin = CodeFingerprint::Origin;

namespace {
/// The program, or a shared library.
class Binary {
public:
  explicit Binary(const dl_phdr_info &info);

  bool contains(const void *address) const;
  bool isUpstream() const;
  bool usesMlir() const { return !isUpstream() && names.contains("4mlir"); }
  bool extendsDialects() const { return mayExtendDialects(names); }
  unsigned getImportedEffects();
  /// Its build id, or failing that its contents.
  std::optional<Digest> getIdentity();
  std::optional<Digest> getContents();

  std::string path;
  ElfW(Addr) base;
  std::vector<StringRef> needed;
  llvm::StringMap<CodeFingerprint> sources;

private:
  template <typename T>
  const T *at(ElfW(Addr) address) const {
    // The loader has already added the base to some addresses.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<const T *>(address < base ? base + address
                                                      : address);
  }
  void readNotes(const ElfW(Phdr) & segment);
  void readDynamic(const ElfW(Phdr) & segment);

  ArrayRef<ElfW(Phdr)> segments;
  StringRef buildId;
  /// The names of the symbols that it imports and exports.
  StringRef names;
  std::optional<unsigned> effects;
  std::optional<Digest> contents;
};

/// The loaded binaries, locked for as long as this lives.
class Process {
public:
  Process();

  Binary *find(const void *address);
  void addNeeded(const Binary &binary, SetVector<Binary *> &needed);
  std::optional<Digest> fingerprint(Binary &binary);
  std::optional<Digest> fingerprintSources(Binary &binary, StringRef which);

  static inline std::list<Binary> binaries;

private:
  void addProgramToPlugins();

  static inline bool isStale = false;
  static inline std::mutex mutex;
  static inline uint64_t loadsAndUnloads = 0;
  std::scoped_lock<std::mutex> lock{mutex};
};
} // namespace

Binary::Binary(const dl_phdr_info &info)
    : path(info.dlpi_name), base(info.dlpi_addr),
      segments(info.dlpi_phdr, info.dlpi_phnum) {
  for (const ElfW(Phdr) &segment : segments) {
    if (segment.p_type == PT_NOTE)
      readNotes(segment);
    else if (segment.p_type == PT_DYNAMIC)
      readDynamic(segment);
  }
}

void Binary::readNotes(const ElfW(Phdr) & segment) {
  StringRef notes(at<char>(base + segment.p_vaddr), segment.p_memsz);
  uint64_t alignment = segment.p_align == 8 ? 8 : 4;
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes.data());
    StringRef owner = notes.substr(sizeof *note, note->n_namesz).rtrim('\0');
    size_t start = llvm::alignTo(sizeof *note + note->n_namesz, alignment);
    StringRef text = notes.substr(start, note->n_descsz);
    notes = notes.substr(llvm::alignTo(start + note->n_descsz, alignment));
    if (owner == "GNU" && note->n_type == NT_GNU_BUILD_ID)
      buildId = text;
    if (owner != kNoteOwner)
      continue;
    for (StringRef line : llvm::split(text, '\n')) {
      SmallVector<StringRef> fields;
      line.split(fields, ' ');
      CodeFingerprint code{Origin::Source, {}, 0};
      if (fields.size() < 3 || fields[1].size() != 64 ||
          fields[2].getAsInteger(10, code.effects))
        continue;
      llvm::copy(llvm::fromHex(fields[1]), code.digest.bytes.begin());
      code.global = fields.size() > 3 ? fields[3] : "";
      sources[fields[0]] = code;
    }
  }
}

void Binary::readDynamic(const ElfW(Phdr) & segment) {
  const char *strings = nullptr;
  size_t size = 0;
  SmallVector<size_t> offsets;
  for (const auto *item = at<ElfW(Dyn)>(base + segment.p_vaddr);
       item->d_tag != DT_NULL; ++item) {
    if (item->d_tag == DT_STRTAB)
      strings = at<char>(item->d_un.d_ptr);
    else if (item->d_tag == DT_STRSZ)
      size = item->d_un.d_val;
    else if (item->d_tag == DT_NEEDED)
      offsets.push_back(item->d_un.d_val);
  }
  if (!strings)
    return;
  names = StringRef(strings, size);
  for (size_t offset : offsets)
    needed.push_back(llvm::sys::path::filename(strings + offset));
}

bool Binary::contains(const void *address) const {
  return llvm::any_of(segments, [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<ElfW(Addr)>(address) - base - segment.p_vaddr <
               segment.p_memsz;
  });
}

/// Where MLIR is linked into the program, its passes cannot be told from
/// others.
bool Binary::isUpstream() const {
  return !path.empty() && (contains(typeid(Dialect).name()) ||
                           contains(typeid(raw_ostream).name()));
}

unsigned Binary::getImportedEffects() {
  if (!effects) {
    effects = 0;
    for (StringRef name : llvm::split(names, '\0'))
      *effects |= getEffects(name);
  }
  return *effects;
}

std::optional<Digest> Binary::getIdentity() {
  return buildId.empty() ? getContents() : Digest::of(buildId);
}

std::optional<Digest> Binary::getContents() {
  // The build id is in memory, and so is right even if the file was replaced.
  if (!contents)
    if (auto file = hashSources(path.empty() ? "/proc/self/exe" : path))
      contents = Hasher().add(*file).add(buildId).finish();
  return contents;
}

Process::Process() {
  bool first = true;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *isFirst) {
        if (std::exchange(*static_cast<bool *>(isFirst), false)) {
          uint64_t now = info->dlpi_adds + info->dlpi_subs;
          if (std::exchange(loadsAndUnloads, now) == now)
            return 1;
          binaries.clear();
          isStale = true;
        }
        binaries.emplace_back(*info);
        return 0;
      },
      &first);
  if (isStale)
    addProgramToPlugins();
}

/// A plugin may call whatever the program exports.
void Process::addProgramToPlugins() {
  isStale = false;
  std::optional<Digest> program;
  for (Binary &binary : llvm::drop_begin(binaries)) {
    for (auto &source : binary.sources) {
      if (!program)
        program = fingerprintSources(binaries.front(), kAllSources);
      source.second.digest = Hasher()
                                 .add(source.second.digest)
                                 .add(program.value_or(Digest()))
                                 .finish();
    }
  }
}

Binary *Process::find(const void *address) {
  auto found = llvm::find_if(
      binaries, [&](const Binary &binary) { return binary.contains(address); });
  return found == binaries.end() ? nullptr : &*found;
}

void Process::addNeeded(const Binary &binary, SetVector<Binary *> &needed) {
  for (Binary &other : binaries)
    if (!other.isUpstream() &&
        llvm::is_contained(binary.needed,
                           llvm::sys::path::filename(other.path)))
      needed.insert(&other);
}

/// The file, and the libraries that it needs, where its helpers may be.
std::optional<Digest> Process::fingerprint(Binary &binary) {
  Hasher hasher;
  SetVector<Binary *> all;
  all.insert(&binary);
  for (size_t i = 0; i < all.size(); ++i) {
    std::optional<Digest> part =
        i == 0 ? binary.getContents() : all[i]->getIdentity();
    if (!part)
      return std::nullopt;
    hasher.add(*part);
    addNeeded(*all[i], all);
  }
  return hasher.finish();
}

std::optional<Digest> Process::fingerprintSources(Binary &binary,
                                                  StringRef which) {
  auto found = binary.sources.find(which);
  return found == binary.sources.end() ? fingerprint(binary)
                                       : found->second.digest;
}

static const void *const *getVtable(const void *object) {
  return *static_cast<const void *const *const *>(object);
}

/// The Itanium ABI keeps it just before the virtual functions.
static const std::type_info *getTypeInfo(const void *object) {
  return static_cast<const std::type_info *>(getVtable(object)[-1]);
}

bool baton::hasTypeInfo(const void *object) {
  return getTypeInfo(object) != nullptr;
}

static Binary *findClassOf(Process &process, const void *object) {
  return process.find(static_cast<const void *>(getVtable(object)));
}

CodeFingerprint baton::fingerprintClassOf(const void *object) {
  Process process;
  Binary *binary = findClassOf(process, object);
  if (!binary)
    return {};
  // First, since one library may hold both MLIR and passes with sources.
  if (const std::type_info *type =
          binary->sources.empty() ? nullptr : getTypeInfo(object))
    if (auto found = binary->sources.find(type->name());
        found != binary->sources.end())
      return found->second;
  if (binary->isUpstream()) {
    std::optional<Digest> digest = binary->getIdentity();
    return {digest ? Origin::Mlir : Origin::Unknown, digest.value_or(Digest())};
  }
  std::optional<Digest> digest = process.fingerprint(*binary);
  if (!digest)
    return {};
  // Two classes of one binary may have the same name.
  auto offset = reinterpret_cast<ElfW(Addr)>(getVtable(object)) - binary->base;
  Digest unique = *digest;
  std::memcpy(unique.bytes.data(), &offset, 4);
  return {Origin::Binary, unique,
          binary->getImportedEffects() | ReadsLocations};
}

bool baton::isLoaded(const Digest &digest) {
  Process process;
  for (Binary &binary : Process::binaries)
    for (const auto &source : binary.sources)
      if (source.second.digest == digest)
        return true;
  return llvm::any_of(Process::binaries, [&](Binary &binary) {
    if (binary.isUpstream())
      return binary.getIdentity() == digest;
    std::optional<Digest> own =
        binary.usesMlir() ? process.fingerprint(binary) : std::nullopt;
    // All but the offset of the class.
    return own && own->getBytes().substr(4) == digest.getBytes().substr(4);
  });
}

/// The order in which plugins were loaded does not matter.
static Digest combine(std::vector<Digest> parts) {
  llvm::sort(parts);
  Hasher hasher;
  for (const Digest &part : parts)
    hasher.add(part);
  return hasher.finish();
}

std::optional<Digest> baton::fingerprintSharedCode() {
  Process process;
  // Sources stop at the shared libraries that they call.
  SetVector<Binary *> called;
  for (Binary &binary : Process::binaries)
    if (!binary.sources.empty())
      process.addNeeded(binary, called);
  for (size_t i = 0; i < called.size(); ++i)
    process.addNeeded(*called[i], called);

  std::vector<Digest> parts;
  for (Binary &binary : Process::binaries) {
    std::optional<Digest> part;
    if (called.contains(&binary) && !binary.sources.empty())
      part = process.fingerprintSources(binary, kAllSources);
    else if (called.contains(&binary) || binary.isUpstream() ||
             binary.contains(typeid(Dialect).name()))
      part = binary.getIdentity();
    else if (binary.sources.empty()
                 ? binary.usesMlir() && binary.extendsDialects()
                 : binary.sources.contains(kDialectSources))
      part = process.fingerprintSources(binary, kDialectSources);
    else
      continue;
    if (!part)
      return std::nullopt;
    parts.push_back(*part);
  }
  return combine(std::move(parts));
}

Digest baton::fingerprintAllCode() {
  Process process;
  std::vector<Digest> parts;
  for (Binary &binary : Process::binaries)
    if (binary.usesMlir())
      parts.push_back(
          process.fingerprintSources(binary, kAllSources).value_or(Digest()));
  return combine(std::move(parts));
}
