redpoll_add_part(redpoll_base
    budget.c dtype.c error.c file.c log.c memory.c shape.c spelling.c tensor.c threads.c version.c
    containers/hash.c containers/memo.c containers/slabs.c containers/table.c os/core_set.c
    os/descriptor.c os/draft.c os/linux.c os/posix.c)
