redpoll_add_part(redpoll_runtime devices.c placement.c plan_cache.c planner.c session.c stage.c)
