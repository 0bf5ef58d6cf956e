#include "graph/loop_block.h"

#include "base/error.h"

// Where a value of the body lies in the block.
typedef struct place {
    rp_value_id id;
    int64_t advance; // How far it moves along that value with each trip.
    bool is_shared;  // If not, each trip has a value of its own.
} place;

bool rp_loop_can_form_blocks(const rp_loop_body *body)
{
    for (size_t n = 0; n < body->graph.node_count; n++) {
        rp_primitive primitive = body->graph.nodes[n].primitive;
        if (primitive == RP_PRIMITIVE_CUSTOM || primitive == RP_PRIMITIVE_LOOP)
            return false;
    }
    return !body->ports[RP_LOOP_CONDITION].result;
}

static rp_status add_port_values(const rp_loop_body *body, int64_t trips, place *places,
                                 rp_graph *block, rp_loop_port *ports)
{
    for (size_t i = 0; i < body->port_count; i++) {
        const rp_loop_port *port = &body->ports[i];
        bool is_collected = port->role == RP_LOOP_COLLECTED;
        rp_value_id id = is_collected ? port->result : port->argument;
        ports[i] = (rp_loop_port){port->role};
        if (!id)
            continue;
        rp_value value = body->graph.values[id];
        bool advances = port->role != RP_LOOP_CARRIED || i == RP_LOOP_INDEX;
        places[id] = (place){.advance = advances ? value.count : 0, .is_shared = true};
        value.count *= advances ? trips : 1;
        RP_TRY(rp_graph_add_value(block, value, &places[id].id));
        *(is_collected ? &ports[i].result : &ports[i].argument) = places[id].id;
    }
    return RP_OK;
}

static void move_view(const place *places, int64_t trip, rp_view *view)
{
    view->offset += trip * places[view->value].advance;
    view->value = places[view->value].id;
}

static rp_status add_trip(const rp_graph *graph, int64_t trip, place *places, rp_graph *block)
{
    for (size_t id = 1; id < graph->value_count; id++) {
        if (!places[id].is_shared)
            RP_TRY(rp_graph_add_value(block, graph->values[id], &places[id].id));
        places[id].is_shared |= rp_value_is_constant(&graph->values[id]);
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        rp_node node = graph->nodes[n];
        move_view(places, trip, &node.output);
        for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
            move_view(places, trip, &node.inputs[i]);
        RP_TRY(rp_graph_add_node(block, &node));
    }
    return RP_OK;
}

// Makes the carried results of the latest trip the arguments of the next, and the block's results.
static void pass_on(const rp_loop_body *body, place *places, rp_loop_port *ports)
{
    for (size_t i = 0; i < body->port_count; i++) {
        const rp_loop_port *port = &body->ports[i];
        if (port->role != RP_LOOP_CARRIED || !port->result)
            continue;
        ports[i].result = places[port->result].id;
        if (port->argument)
            places[port->argument].id = ports[i].result;
    }
}

rp_status rp_loop_form_block(const rp_loop_body *body, int64_t trips, rp_graph *out_graph,
                             rp_loop_port *out_ports)
{
    *out_graph = (rp_graph){0};
    place *places = rp_alloc(body->graph.value_count, sizeof *places);
    if (!places)
        return RP_ERROR_MEMORY;
    rp_status status = add_port_values(body, trips, places, out_graph, out_ports);
    for (int64_t trip = 0; trip < trips && status == RP_OK; trip++) {
        status = add_trip(&body->graph, trip, places, out_graph);
        pass_on(body, places, out_ports);
    }
    rp_free(places);
    return status;
}
