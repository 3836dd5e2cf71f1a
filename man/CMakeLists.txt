# --help and the manuals. Nothing but a POSIX awk is needed to make them.
find_program(AWK NAMES awk gawk mawk)
if(NOT AWK)
  message(FATAL_ERROR "awk is needed, to make the help and the manuals")
endif()

set(source ${CMAKE_CURRENT_BINARY_DIR}/help_pages.c)
add_custom_command(
  OUTPUT ${source}
  COMMAND ${AWK} -v out=${source} -f help-to-c.awk help.txt
  DEPENDS help-to-c.awk help.txt
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)
add_library(gt_help STATIC ${source})
if(WIN32)
  return()
endif()

string(TIMESTAMP date %Y-%m-%d UTC) # SOURCE_DATE_EPOCH overrides it

function(add_manual name section maker from)
  set(folder ${PROJECT_BINARY_DIR}/share/man/man${section})
  set(page ${folder}/${name}.${section})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${AWK} -v out=${page} -v program=${name} -v date=${date} -v version=${PROJECT_VERSION}
            -f roff.awk -f ${maker} ${from} ${name}.${section}.in
    DEPENDS roff.awk ${maker} ${from} ${name}.${section}.in
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
  add_custom_target(man-${name} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

add_manual(gputally 1 help-to-man.awk help.txt)
add_manual(gputally.conf 5 markdown-to-man.awk ../docs/reference/configuration.md)
add_manual(gputallyd 8 help-to-man.awk help.txt)
if(GPUTALLY_HUB)
  add_manual(gputally-hub 8 help-to-man.awk help.txt)
endif()

# bash loads a completion by its command's name.
set(completion ${PROJECT_SOURCE_DIR}/packaging/completion)
foreach(program gputally gputallyd gputally-hub)
  if(GPUTALLY_HUB OR NOT program STREQUAL gputally-hub)
    install(FILES ${completion}/gputally.bash RENAME ${program}
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  endif()
endforeach()
install(FILES ${completion}/_gputally DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
