redpoll_add_part(redpoll_flatbuffers flex.c reader.c writer.c)
