# The wheel holds the library, and the headers from which the package reads its declarations.
install(FILES $<TARGET_FILE:redpoll> DESTINATION redpoll RENAME libredpoll.so COMPONENT python)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include" DESTINATION redpoll COMPONENT python)
