# Has the DLLs of a MinGW build export what those of an MSVC build do. llama.cpp leaves that to MinGW's
# linker, which exports every symbol that is not hidden.

function(snapserve_limit_exports directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(exports_all ${target} WINDOWS_EXPORT_ALL_SYMBOLS)
    if(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/mingw_runtime.cpp)
      if(NOT exports_all)
        set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
      endif()
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    snapserve_limit_exports(${child})
  endforeach()
endfunction()

if(MINGW AND CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_language(DEFER CALL snapserve_limit_exports ${CMAKE_SOURCE_DIR})
endif()
