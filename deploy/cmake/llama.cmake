# Adapts llama.cpp's build to a binary that other machines run. CMake includes it after each `project()`,
# which is the only way to overrule what the sys crate passes.

include(${CMAKE_CURRENT_LIST_DIR}/mingw.cmake)

# snapserve downloads with a client of its own, and must not need the builder's OpenSSL.
set(LLAMA_OPENSSL OFF CACHE BOOL "" FORCE)

if(NOT "$ENV{ARM_ARCH}" STREQUAL "")
  set(GGML_CPU_ALL_VARIANTS OFF CACHE BOOL "" FORCE)
  set(GGML_CPU_ARM_ARCH "$ENV{ARM_ARCH}" CACHE STRING "" FORCE)
elseif(WIN32 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  # ggml refuses to build variants for Windows on ARM, so they are added below.
  set(GGML_CPU_ALL_VARIANTS OFF CACHE BOOL "" FORCE)
  set(SNAPSERVE_ADDS_ARM_VARIANTS ON)
endif()

# ggml's own list for Linux pairs i8mm with SVE, which Snapdragons do not expose, and needs a compiler
# that knows SME.
function(snapserve_choose_linux_arm_variants)
  function(ggml_add_cpu_backend_variant tag)
    set(features ${ARGN})
    list(REMOVE_ITEM features SVE)
    if(tag MATCHES "^armv8\\.(0_1|2_2|6_1)$")
      _ggml_add_cpu_backend_variant(${tag} ${features})
    endif()
  endfunction()
endfunction()

function(snapserve_choose_named_variants)
  function(ggml_add_cpu_backend_variant tag)
    string(REPLACE "," ";" names "$ENV{X86_VARIANTS}")
    if(tag IN_LIST names)
      _ggml_add_cpu_backend_variant(${tag} ${ARGN})
    endif()
  endfunction()
endfunction()

# Builds one CPU module for Windows, with the exports that our kernels need.
function(snapserve_add_windows_module tag)
  _ggml_add_cpu_backend_variant_impl("${tag}")
  string(REGEX REPLACE "-$" "" module "ggml-cpu-${tag}")
  target_sources(${module} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cpu_exports.cpp)
endfunction()

function(snapserve_add_windows_arm_variant tag arch)
  set(GGML_CPU_ARM_ARCH ${arch})
  snapserve_add_windows_module(${tag})
  target_sources(ggml-cpu-${tag} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/windows_arm_score.cpp)
endfunction()

function(snapserve_extend_windows_modules)
  function(ggml_add_cpu_backend_variant_impl tag)
    snapserve_add_windows_module("${tag}")
    if(SNAPSERVE_ADDS_ARM_VARIANTS)
      snapserve_add_windows_arm_variant(dotprod armv8.2-a+fp16+dotprod)
      snapserve_add_windows_arm_variant(i8mm armv8.2-a+fp16+dotprod+i8mm)
    endif()
  endfunction()
endfunction()

# ggml has no setting for its list of CPU modules, so its functions are wrapped just before their first
# call. A function that is defined again stays available with an underscore before its name.
function(snapserve_wrap_cpu_modules)
  get_property(is_wrapped GLOBAL PROPERTY SNAPSERVE_IS_WRAPPED)
  if(is_wrapped OR NOT GGML_BACKEND_DL OR NOT COMMAND ggml_add_cpu_backend_variant_impl)
    return()
  endif()
  set_property(GLOBAL PROPERTY SNAPSERVE_IS_WRAPPED ON)
  if(WIN32)
    snapserve_extend_windows_modules()
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND GGML_SYSTEM_ARCH STREQUAL "ARM")
    snapserve_choose_linux_arm_variants()
  endif()
  if(GGML_SYSTEM_ARCH STREQUAL "x86" AND NOT "$ENV{X86_VARIANTS}" STREQUAL "")
    snapserve_choose_named_variants()
  endif()
endfunction()
variable_watch(GGML_CPU_ALL_VARIANTS snapserve_wrap_cpu_modules)
