add_executable(pool_bags pool_bags.c)
target_link_libraries(pool_bags PRIVATE qrt::qrt)

add_executable(demo_weights demo_weights.c)

add_executable(serve_dlrm serve_dlrm.c)
target_link_libraries(serve_dlrm PRIVATE qrt::qrt Threads::Threads)
