# Chooses the kinds of ARM CPU that a dynamic build for Linux has code for.
#
# ggml's own list pairs i8mm with SVE, which Snapdragons do not expose, and needs a compiler that knows
# SME. ggml has no setting for the list, so its function is wrapped just before its first call.
function(snapserve_wrap_variants)
  if(COMMAND ggml_add_cpu_backend_variant AND NOT COMMAND _ggml_add_cpu_backend_variant)
    function(ggml_add_cpu_backend_variant tag)
      set(features ${ARGN})
      list(REMOVE_ITEM features SVE)
      if(tag MATCHES "^armv8\\.(0_1|2_2|6_1)$")
        _ggml_add_cpu_backend_variant(${tag} ${features})
      endif()
    endfunction()
  endif()
endfunction()
variable_watch(GGML_CPU_ALL_VARIANTS snapserve_wrap_variants)
