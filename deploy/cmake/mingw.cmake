# Adapts llama.cpp's libraries to a MinGW build.

function(snapserve_adapt_libraries directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(exports_all ${target} WINDOWS_EXPORT_ALL_SYMBOLS)
    if(type STREQUAL "STATIC_LIBRARY")
      # ggml drops this prefix on Windows, and the sys crate links only the archives that have it.
      set_target_properties(${target} PROPERTIES PREFIX lib)
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      # The linker exports every symbol that is not hidden. This leaves those that an MSVC build exports.
      target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/mingw_runtime.cpp)
      if(NOT exports_all)
        set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
      endif()
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    snapserve_adapt_libraries(${child})
  endforeach()
endfunction()

if(MINGW AND CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_language(DEFER CALL snapserve_adapt_libraries ${CMAKE_SOURCE_DIR})
endif()
