redpoll_add_part(redpoll_network network.c)
