# Read by CPack once for each kind of package.

if(CPACK_GENERATOR STREQUAL TGZ)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_TRAINBENCH_BUILD} trainbench libraries /)
elseif(CPACK_GENERATOR STREQUAL DEB)
  # The program's needs alone. CPack's own search would add the CUDA module's, and the package
  # must install where there is no NVIDIA library.
  set(scratch ${CPACK_PACKAGE_DIRECTORY}/_CPack_Packages/dependencies)
  file(WRITE ${scratch}/debian/control "")
  execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${CPACK_TRAINBENCH_BUILD}/bin/trainbench
                  WORKING_DIRECTORY ${scratch} OUTPUT_VARIABLE line COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "^shlibs:Depends=|\n" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${line}")
endif()
