redpoll_add_part(redpoll_base budget.c draft.c dtype.c environment.c error.c file.c hash.c
                 log.c machine.c memory.c shape.c slabs.c spelling.c table.c tensor.c threads.c
                 version.c xz.c)
