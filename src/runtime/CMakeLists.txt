redpoll_add_part(redpoll_runtime absent.c devices.c placement.c plan_cache.c planner.c session.c stage.c)
