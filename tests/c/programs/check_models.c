// Compares the CPU, at each level, with the reference on models of one input, whose open dimensions
// are set to 1. It is for targets that have no Python.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/support/processor.h"
#include "base/dtype.h"
#include "redpoll/redpoll.h"
#include "support/random_graph.h"

static rp_session *run_on(rp_model *model, const char *device, rp_tensor *input)
{
    rp_session *session;
    assert_ok(rp_session_create(model, &(rp_session_options){sizeof(rp_session_options), device},
                                &session));
    assert_ok(rp_session_set_input(session, NULL, input));
    assert_ok(rp_session_run(session));
    return session;
}

static double relative_error(const rp_tensor *actual, const rp_tensor *expected)
{
    rp_dtype dtype = rp_tensor_dtype(expected);
    double error = 0, size = 0;
    for (int64_t i = 0; i < (int64_t)rp_tensor_element_count(expected); i++) {
        double x = rp_load_real(dtype, rp_tensor_data(expected), i);
        error += pow(rp_load_real(dtype, rp_tensor_data(actual), i) - x, 2);
        size += x * x;
    }
    return sqrt(error / size);
}

static bool check_model(const char *path)
{
    rp_model *model;
    assert_ok(rp_model_load(path, NULL, &model));
    const rp_port *port = rp_model_get_input(model, 0);
    int64_t shape[RP_MAX_RANK] = {0};
    for (size_t axis = 0; axis < port->rank; axis++)
        shape[axis] = RP_MAX(port->shape[axis], 1);
    rp_tensor *input;
    assert_ok(rp_tensor_create(port->dtype, port->rank, shape, &input));
    random_fill(&(random_source){1}, port->dtype, rp_tensor_data(input),
                (int64_t)rp_tensor_element_count(input), 0);
    rp_session *reference = run_on(model, "reference", input);

    bool is_right = true;
    const rp_cpu_level *level;
    for (size_t l = 0; (level = rp_cpu_level_at(l)); l++) {
        setenv("REDPOLL_CPU_LEVEL", level->name, 1);
        rp_session *cpu = run_on(model, "cpu", input);
        for (size_t i = 0; rp_session_get_output(cpu, i); i++) {
            double error =
                relative_error(rp_session_get_output(cpu, i), rp_session_get_output(reference, i));
            printf("%s, output %zu, %s: relative error %.1e\n", path, i, level->name, error);
            is_right = is_right && error <= 5e-4;
        }
        rp_session_release(cpu);
    }
    rp_session_release(reference);
    rp_tensor_release(input);
    rp_model_release(model);
    return is_right;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: check_models MODEL...\n", stderr);
        return 2;
    }
    int failures = 0;
    for (int i = 1; i < argc; i++)
        failures += !check_model(argv[i]);
    return failures > 0;
}
