set(data ${CMAKE_INSTALL_DATADIR}/gputally)

install(FILES gputally.conf DESTINATION ${data})
install(DIRECTORY prometheus grafana DESTINATION ${data})
install(PROGRAMS notify/mail notify/webhook DESTINATION ${data}/notify)
install(PROGRAMS slurm/mail slurm/srun-epilog DESTINATION ${data}/slurm)
install(FILES ../README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# A unit names its program by its whole path, and the prefix is known only as it is installed.
foreach(program gputallyd gputally-hub)
  if(TARGET ${program})
    install(CODE "set(program ${program})
                  set(sbin \"${CMAKE_INSTALL_SBINDIR}\")
                  include(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/install.cmake\")")
  endif()
endforeach()
