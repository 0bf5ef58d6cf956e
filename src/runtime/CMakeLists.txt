redpoll_add_part(redpoll_runtime
    binding.c devices.c execute.c footprint.c in_flight.c initial_shape.c prepare.c room.c run.c
    session.c session_state.c state.c state_calls.c
    auto/automatic.c auto/choices.c auto/contest.c auto/trial.c
    plan/bookmark.c
    plan/compiled.c plan/folding.c plan/loops.c plan/placement.c plan/plan_cache.c plan/planner.c
    plan/profile.c plan/regions.c plan/stage.c plan/stage_memory.c
    submit/job.c submit/pipeline.c submit/staging.c)
