# The page's files become one C source, which src/api/page.c serves. Nothing but CMake is needed.
set(files
    index.html icon.svg job.css page.css reports.css tiles.css
    api.js app.js array.js calendar.js chart.js dom.js findings.js format.js history.js job.js list.js
    node.js overview.js parts.js question.js reports.js route.js scroll.js search.js tiles.js user.js
    zoom.js
    vendor/uplot/LICENSE vendor/uplot/uPlot.esm.js vendor/uplot/uPlot.min.css)
set(source ${CMAKE_CURRENT_BINARY_DIR}/page_files.c)

add_custom_command(
  OUTPUT ${source}
  COMMAND ${CMAKE_COMMAND} -D "FILES=${files}" -D OUTPUT=${source} -P embed.cmake
  DEPENDS ${files} embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)
add_library(gt_web STATIC ${source})
