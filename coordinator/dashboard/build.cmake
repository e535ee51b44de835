# Chart.js 3 and 4 name their script differently.
find_file(CHART_JS NAMES chart.umd.min.js chart.umd.js chart.min.js
          PATHS /usr/share/javascript/chart.js /usr/share/nodejs/chart.js/dist
          NO_DEFAULT_PATH DOC "Chart.js 3 or 4, from the package libjs-chart.js" REQUIRED)
configure_file("${CHART_JS}" "${GENERATED}/chart.js" COPYONLY)

set(web "${CMAKE_CURRENT_LIST_DIR}/web")
file(GLOB top_files CONFIGURE_DEPENDS "${web}/*.*")
embed_files(tf_dashboard dashboard_top ${top_files} "${GENERATED}/chart.js")
foreach(folder pages parts styles)
    file(GLOB folder_files CONFIGURE_DEPENDS "${web}/${folder}/*.*")
    embed_files(tf_dashboard dashboard_${folder} ${folder_files})
endforeach()

file(GLOB queries CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/db/dashboard/*.sql")
embed_files(tf_db db_dashboard_files ${queries})
