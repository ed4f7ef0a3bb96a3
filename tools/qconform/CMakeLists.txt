# The tests run the same harness under CMocka.
add_library(qrt_conform STATIC check.c guarded.c run.c targets.c)
target_link_libraries(qrt_conform PUBLIC qrt_cases)

add_executable(qconform main.c)
target_link_libraries(qconform PRIVATE qrt_conform)
