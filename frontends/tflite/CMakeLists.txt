redpoll_add_stand_in(tensorflowlite_c
    graph.c interpreter.c lacking.c model.c options.c report.c signature_runner.c tensor.c)

# Google's builds give their symbols this version, which a program that was linked to one asks for.
set(versions "${CMAKE_CURRENT_BINARY_DIR}/versions.map")
file(CONFIGURE OUTPUT "${versions}" CONTENT "VERS_1.0 { global: TfLite*; local: *; };\n")
target_link_options(tensorflowlite_c PRIVATE "LINKER:--version-script=${versions}")

# Our functions must call each other, even in a process that has TFLite's own library too.
target_link_options(tensorflowlite_c PRIVATE LINKER:-Bsymbolic)
