// Runs. A runner computes all of the model's outputs, as ONNX Runtime does, so one set of plans
// serves whichever of them a run asks for.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

// The arguments of a run. An element of `outputs` that is not NULL is the caller's place for it.
typedef struct request {
    OrtSession *session;
    OrtRunOptions *options; // It may be NULL.
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    OrtValue **outputs;
    RunAsyncCallbackFn callback; // Only an asynchronous run has these two.
    void *user_data;
} request;

// Fills `indices` with each output's index in the model.
static OrtStatus *bind_tensors(const request *r, rp_session *session, size_t *indices)
{
    for (size_t i = 0; i < r->input_count; i++) {
        const char *name = r->input_names[i];
        if (!name || !r->inputs[i])
            return ort_fail(ORT_INVALID_ARGUMENT, "input %zu has no %s", i,
                            name ? "value" : "name");
        ORT_TRY(ort_check(rp_session_set_input(session, name, r->inputs[i]->tensor)));
    }
    for (size_t i = 0; i < r->output_count; i++) {
        ORT_TRY(ort_find_output(r->session, r->output_names[i], &indices[i]));
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (indices[earlier] == indices[i] && (r->outputs[earlier] || r->outputs[i]))
                return ort_fail(ORT_INVALID_ARGUMENT,
                                "output '%s' is named twice, so it cannot be given a value",
                                r->output_names[i]);
        }
        if (r->outputs[i])
            ORT_TRY(ort_check(rp_session_set_output(session, indices[i], r->outputs[i]->tensor)));
    }
    return NULL;
}

// The caller may free the values' memory as soon as the run returns.
static void unbind_tensors(const request *r, rp_session *session)
{
    for (size_t i = 0; i < r->input_count; i++)
        (void)rp_session_set_input(session, r->input_names[i], NULL);
    for (size_t i = 0; i < rp_session_get_info(session)->output_count; i++)
        (void)rp_session_set_output(session, i, NULL);
}

static OrtStatus *fail_terminated(void)
{
    return ort_fail(ORT_FAIL, "the run was stopped by the terminate flag of its options");
}

static OrtStatus *run_unless_terminated(ort_runner *runner, OrtRunOptions *options)
{
    pthread_mutex_lock(&options->lock);
    bool is_terminated = options->is_terminated;
    if (!is_terminated) {
        runner->has_returned = false;
        runner->next = options->runners;
        options->runners = runner;
    }
    pthread_mutex_unlock(&options->lock);
    if (is_terminated)
        return fail_terminated();

    rp_status status = rp_session_run(runner->session);
    runner->has_returned = true;
    pthread_mutex_lock(&options->lock);
    ort_runner **link = &options->runners;
    while (*link != runner)
        link = &(*link)->next;
    *link = runner->next;
    pthread_mutex_unlock(&options->lock);
    return status == RP_ERROR_CANCELLED ? fail_terminated() : ort_check(status);
}

// A failure leaves the caller's array as it was.
static OrtStatus *take_outputs(const request *r, const rp_session *session, const size_t *indices)
{
    OrtValue **made = calloc(r->output_count, sizeof(OrtValue *));
    if (!made)
        return ort_fail_memory();
    OrtStatus *status = NULL;
    for (size_t i = 0; i < r->output_count && !status; i++) {
        if (!r->outputs[i])
            status = ort_value_of(rp_session_get_output(session, indices[i]), &made[i]);
    }
    for (size_t i = 0; i < r->output_count; i++) {
        if (status)
            ort_ReleaseValue(made[i]);
        else if (made[i])
            r->outputs[i] = made[i];
    }
    free(made);
    return status;
}

static OrtStatus *run_on(ort_runner *runner, const request *r, size_t *indices)
{
    if (!indices)
        return ort_fail_memory();
    ORT_TRY(bind_tensors(r, runner->session, indices));
    ORT_TRY(r->options ? run_unless_terminated(runner, r->options)
                       : ort_check(rp_session_run(runner->session)));
    return take_outputs(r, runner->session, indices);
}

static OrtStatus *run(const request *r)
{
    if (!r->output_count)
        return ort_fail(ORT_INVALID_ARGUMENT, "a run must ask for at least one output");
    ort_runner *runner;
    ORT_TRY(ort_runner_take(r->session, &runner));
    size_t *indices = calloc(r->output_count, sizeof *indices);
    OrtStatus *status = run_on(runner, r, indices);
    free(indices);
    unbind_tensors(r, runner->session);
    ort_runner_give_back(r->session, runner);
    return status;
}

OrtStatus *ort_Run(OrtSession *session, const OrtRunOptions *options,
                   const char *const *input_names, const OrtValue *const *inputs,
                   size_t input_count, const char *const *output_names, size_t output_count,
                   OrtValue **outputs)
{
    return run(&(request){session, (OrtRunOptions *)options, input_names, inputs, input_count,
                          output_names, output_count, outputs});
}

// The session is released before the callback, since the program may exit once that has been
// called. The callback owns the status.
static void *run_and_call_back(void *argument)
{
    request r = *(request *)argument;
    free(argument);
    OrtStatus *status = run(&r);
    ort_ReleaseSession(r.session);
    r.callback(r.user_data, r.outputs, status ? 0 : r.output_count, status);
    return NULL;
}

// The caller keeps all the arrays alive until the callback.
OrtStatus *ort_RunAsync(OrtSession *session, const OrtRunOptions *options,
                        const char *const *input_names, const OrtValue *const *inputs,
                        size_t input_count, const char *const *output_names, size_t output_count,
                        OrtValue **outputs, RunAsyncCallbackFn callback, void *user_data)
{
    request *r = malloc(sizeof *r);
    if (!r)
        return ort_fail_memory();
    *r = (request){session,      (OrtRunOptions *)options,
                   input_names,  inputs,
                   input_count,  output_names,
                   output_count, outputs,
                   callback,     user_data};
    session->refs++;
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_and_call_back, r);
    if (!error) {
        pthread_detach(thread);
        return NULL;
    }
    session->refs--;
    free(r);
    return ort_fail(ORT_FAIL, "cannot start a thread: %s", strerror(error));
}
