// A graph that one back end has compiled. Segments whose graphs are equal share one, so a stage
// that several plans have in common, or that a loop repeats, is compiled once.
#ifndef RP_RUNTIME_PLAN_COMPILED_H
#define RP_RUNTIME_PLAN_COMPILED_H

#include "base/containers/table.h"
#include "graph/subgraph.h"
#include "runtime/devices.h"

typedef struct rp_compiled {
    rp_backend *backend;
    rp_graph graph;
    rp_executable *executable;
    size_t users;
    rp_table *shared; // The table that lists it, or NULL.
    rp_hash key;
} rp_compiled;

// Gives the compiled form of the subgraph: the one in `shared` if there is one, or else a new one,
// which takes over the subgraph's graph. With `shared` NULL, the result is the caller's alone.
rp_status rp_compiled_acquire(rp_backend *backend, rp_table *shared, rp_subgraph *part,
                              rp_compiled **out_compiled);

// Accepts NULL.
void rp_compiled_release(rp_compiled *compiled);

#endif
