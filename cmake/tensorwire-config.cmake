include(${CMAKE_CURRENT_LIST_DIR}/tensorwire-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TensorwireFind.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TensorwirePlugin.cmake)

# Each component has a file that finds its dependencies and defines tensorwire::<component>.
foreach(_tensorwire_component IN LISTS tensorwire_FIND_COMPONENTS)
  include(${CMAKE_CURRENT_LIST_DIR}/tensorwire-${_tensorwire_component}.cmake OPTIONAL)
  if(TARGET tensorwire::${_tensorwire_component})
    set(tensorwire_${_tensorwire_component}_FOUND TRUE)
  elseif(tensorwire_FIND_REQUIRED_${_tensorwire_component})
    set(tensorwire_FOUND FALSE)
    string(APPEND tensorwire_NOT_FOUND_MESSAGE
           " The component ${_tensorwire_component} is not installed, or lacks a dependency.")
  endif()
endforeach()
