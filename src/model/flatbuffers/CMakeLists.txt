redpoll_add_part(redpoll_flatbuffers reader.c writer.c)
