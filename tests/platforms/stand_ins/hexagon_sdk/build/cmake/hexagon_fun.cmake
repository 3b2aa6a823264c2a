# Poses as the Hexagon SDK, so that the host side of ggml's module can be compiled. With the headers beside
# it, this checks the build and nothing more: the module that results must never be run or shipped.

# The SDK's IDL compiler would write the header and the stub.
function(build_idl idl target)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/htp_iface_stub.c "#include \"htp_iface.h\"\n")
  target_include_directories(${target} PUBLIC $ENV{FASTRPC_HEADERS})
  target_compile_options(${target} INTERFACE -include domain.h)
endfunction()

# The SDK's compiler for the NPU would build each skel. An empty file takes its place.
include(ExternalProject)
function(ExternalProject_Add name)
  add_custom_target(${name} COMMAND ${CMAKE_COMMAND} -E touch libggml-${name}.so)
endfunction()
