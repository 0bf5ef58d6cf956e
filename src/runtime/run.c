// Running a session, and describing its latest run.
#include "import/model.h"
#include "runtime/session.h"

// Runs the stages that lead to the last one for these inputs, planning any that are new.
static rp_status reach_last_stage(rp_session *session, bool profile, rp_stage **out_stage)
{
    for (rp_stage *reached = &session->plans.root;; reached = *out_stage) {
        *out_stage =
            rp_plan_cache_find(&session->plans, reached, rp_session_key_after(session, reached));
        if (!*out_stage)
            return rp_session_plan(session, reached, profile, out_stage);
        if (!(*out_stage)->answer)
            return RP_OK;
        RP_TRY(rp_stage_run(*out_stage, profile));
    }
}

static void summarise_run(rp_session *session, const rp_stage *last_stage)
{
    rp_session_info *info = &session->info;
    session->last_stage = last_stage;
    info->layer_count = 0;
    for (const rp_stage *stage = last_stage; stage; stage = stage->parent)
        info->layer_count += stage->layer_count;
    info->arena_bytes = info->weight_bytes = 0;
    for (size_t i = 0; i < session->backends.count; i++) {
        info->arena_bytes += session->backends.backends[i]->arena_bytes;
        info->weight_bytes += session->backends.backends[i]->weight_bytes;
    }
}

static rp_status run(rp_session *session, bool profile)
{
    if (!session)
        return rp_fail(RP_ERROR_ARGUMENT, "session is NULL");
    summarise_run(session, NULL);
    for (size_t i = 0; i < session->model->info.input_count; i++) {
        if (!session->inputs[i])
            return rp_fail(RP_ERROR_ARGUMENT, "expected a tensor for input '%s', got none",
                           session->model->inputs[i].name);
    }

    rp_stage *stage;
    RP_TRY(reach_last_stage(session, profile, &stage));
    RP_TRY(rp_session_choose_outputs(session, stage));
    RP_TRY(rp_stage_run(stage, profile));
    RP_TRY(rp_session_deliver_outputs(session));
    summarise_run(session, stage);
    return RP_OK;
}

rp_status rp_session_run(rp_session *session)
{
    return run(session, false);
}

rp_status rp_session_profile(rp_session *session)
{
    return run(session, true);
}

rp_tensor *rp_session_get_output(const rp_session *session, size_t index)
{
    return session->last_stage && index < session->info.output_count ? session->outputs[index]
                                                                     : NULL;
}

const rp_session_info *rp_session_get_info(const rp_session *session)
{
    return &session->info;
}

const rp_layer *rp_session_get_layer(const rp_session *session, size_t index)
{
    size_t first = session->info.layer_count;
    for (const rp_stage *stage = session->last_stage; stage; stage = stage->parent) {
        first -= stage->layer_count;
        if (index >= first && index - first < stage->layer_count)
            return &stage->layers[index - first];
    }
    return NULL;
}
