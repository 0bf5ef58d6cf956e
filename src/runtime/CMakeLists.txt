redpoll_add_part(redpoll_runtime
    automatic.c binding.c devices.c execute.c run.c session.c
    plan/folding.c plan/placement.c plan/plan_cache.c plan/planner.c plan/profile.c plan/stage.c)
