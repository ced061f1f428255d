find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# What baton-fingerprint shares with the cache.
add_library(BatonHash STATIC Effects.cpp Hash.cpp)
baton_use_headers(BatonHash)
target_link_libraries(BatonHash PRIVATE OpenSSL::Crypto)
target_compile_features(BatonHash PUBLIC cxx_std_20)
baton_export(BatonHash Hash)

# Depends on nothing else of Baton's, so that other compilers can take it alone.
add_library(BatonPassCache STATIC
  AttributeTable.cpp
  Entry.cpp
  FingerprintedPass.cpp
  Frame.cpp
  History.cpp
  Instrumentation.cpp
  LoadedCode.cpp
  PassCache.cpp
  PassContext.cpp
  PassIds.cpp
  Plan.cpp
  Siblings.cpp
  Snapshot.cpp
  Store.cpp
  Tools/CachedPass.cpp
  Tools/CommandLine.cpp
  Tools/OptMain.cpp
  Transcript.cpp)
baton_export(BatonPassCache PassCache)
target_link_libraries(BatonPassCache PUBLIC BatonHash MLIR)
baton_phase(BatonPassCache PassCache)
target_include_directories(BatonPassCache PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(BatonPassCache PRIVATE ${BATON_WARNINGS})
if(BATON_USE_PCH)
  baton_precompile(BatonPassCache <mlir/IR/BuiltinOps.h> <mlir/Pass/Pass.h>
    <mlir/Pass/PassManager.h>)
endif()
