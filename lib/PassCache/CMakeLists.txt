find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# What baton-fingerprint shares with the cache.
add_library(BatonHash STATIC Effects.cpp Hash.cpp)
target_include_directories(BatonHash PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(BatonHash SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(BatonHash PUBLIC LLVM PRIVATE OpenSSL::Crypto)
target_compile_features(BatonHash PUBLIC cxx_std_20)
target_compile_options(BatonHash PRIVATE ${BATON_WARNINGS})

# Depends on nothing else of Baton's, so that other compilers can take it alone.
add_library(BatonPassCache STATIC
  AttributeTable.cpp
  Entry.cpp
  FingerprintedPass.cpp
  Frame.cpp
  History.cpp
  Instrumentation.cpp
  LoadedCode.cpp
  OptMain.cpp
  PassCache.cpp
  PassContext.cpp
  PassIds.cpp
  Plan.cpp
  Siblings.cpp
  Snapshot.cpp
  Store.cpp
  Transcript.cpp)
add_library(Baton::PassCache ALIAS BatonPassCache)
target_include_directories(BatonPassCache SYSTEM PUBLIC ${MLIR_INCLUDE_DIRS})
target_link_libraries(BatonPassCache PUBLIC BatonHash MLIR)
target_compile_options(BatonPassCache PRIVATE ${BATON_WARNINGS})
if(BATON_USE_PCH)
  baton_precompile(BatonPassCache <mlir/IR/BuiltinOps.h> <mlir/Pass/Pass.h>
    <mlir/Pass/PassManager.h>)
endif()
