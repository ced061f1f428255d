// What code may do, judged by the symbols that it imports.

#include "Effects.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace mlir::baton;
using llvm::StringRef;

constexpr StringRef kOutsideFunctions =
    "open openat creat fopen freopen fdopen opendir stat lstat fstatat xstat "
    "access read pread write pwrite writev mkstemp mkdir remove unlink rename "
    "getcwd getenv secure_getenv environ system popen fork posix_spawn dlopen "
    "socket syscall stdin stdout stderr printf vprintf dprintf puts putchar "
    "perror rand random drand48 getrandom time gettimeofday clock_gettime "
    "getpid gethostname";

constexpr StringRef kOutsideNames =
    "St3cin St4cout St4cerr St4clog basic_ifstream basic_ofstream "
    "basic_fstream basic_filebuf 10filesystem 13random_device 12system_clock "
    "4llvm3sys2fs 4llvm3sys7Process6GetEnv 14ExecuteAndWait 13ExecuteNoWait "
    "12MemoryBuffer7getFile 12MemoryBuffer12getFileSlice "
    "12MemoryBuffer14getFileOrSTDIN 12MemoryBuffer15getFileAsStream "
    "12MemoryBuffer8getSTDIN 14raw_fd_ostreamC 14ToolOutputFile "
    "13writeToOutput 17getRealFileSystem 14AddIncludeFile 13openInputFile "
    "14openOutputFile 15parseSourceFileEN4llvm9StringRef 11parseIRFile "
    "19getLazyIRFileModule 28parseTransformModuleFromFile "
    "33assembleTransformLibraryFromPaths 23generateLocationsFromIR "
    "14ModuleToObject 29transformGpuModulesToBinaries";

constexpr StringRef kDialectNames =
    "4mlir7DialectC2 4mlir17ExtensibleDialectC2 4mlir7Dialect12addInterface "
    "12InterfaceMap6insert 20DialectExtensionBaseD2 "
    "15DialectRegistry13insertDynamic";

constexpr StringRef kLocationNames =
    "FileLineCol 7NameLoc7getName 7NameLoc11getChildLoc 8FusedLoc11getMetadata "
    "8FusedLoc12getLocations 11CallSiteLoc9getCalle "
    "9OpaqueLoc21getUnderlyingLocation";

constexpr StringRef kSiblingNames =
    "5Block11getParentOp 5Block9getParent 6Region15getParentRegion "
    "11SymbolTable 21SymbolTableCollection 13SymbolUserMap 9CallGraph "
    "22resolveCallable 17getCachedParentAnalysis";

constexpr StringRef kConstantNames =
    "TypeID 11SideEffects 15getOpenContexts ABIBreakingChecks 11getTypeName "
    "17getAttributeNames __ioinit "
    "DW.ref. __dso_handle __llvm_ __prof __gcov __asan __tsan";

static bool containsAny(StringRef symbol, StringRef names) {
  return llvm::any_of(llvm::split(names, ' '),
                      [&](StringRef name) { return symbol.contains(name); });
}

unsigned mlir::baton::getEffects(StringRef symbol) {
  if (!symbol.starts_with("_Z")) {
    // As in __printf_chk, __open_2 and fopen64.
    symbol = symbol.ltrim('_');
    for (StringRef suffix : {"_chk", "_2", "64"})
      symbol.consume_back(suffix);
    return llvm::is_contained(llvm::split(kOutsideFunctions, ' '), symbol)
               ? ReachesOutside
               : 0U;
  }
  return (containsAny(symbol, kOutsideNames) ? ReachesOutside : 0U) |
         (containsAny(symbol, kLocationNames) ? ReadsLocations : 0U) |
         (containsAny(symbol, kSiblingNames) ? ReadsSiblings : 0U) |
         (symbol.contains("11PassContext") ? ReadsShape : 0U) |
         (symbol.contains("getHostCPU") ? ReadsCpu : 0U) |
         (containsAny(symbol, kDialectNames) ? ExtendsDialects : 0U);
}

bool mlir::baton::mayExtendDialects(StringRef symbols) {
  return containsAny(symbols, kDialectNames);
}

bool mlir::baton::mayBeSetting(StringRef symbol) {
  // Guards and tables, and the statics of the standard library and of LLVM.
  for (StringRef prefix : {"_ZG", "_ZT", "_ZSt", "_ZNSt", "_ZZNSt", "_ZZNKSt",
                           "_ZN4llvm", "_ZZN4llvm", "_ZZNK4llvm", "."})
    if (symbol.starts_with(prefix))
      return false;
  // Only its name tells a constant that is computed at start from a variable.
  static const llvm::Regex kNamedAsConstant(
      "[0-9]k[A-Z][A-Za-z]*(B5cxx11)?E?$");
  return !symbol.empty() && !kNamedAsConstant.match(symbol) &&
         !containsAny(symbol, kConstantNames);
}
