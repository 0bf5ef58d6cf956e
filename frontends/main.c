// The program `redpoll`: the tool, and a command for each front end that imitates a program. They
// share one file so that there is only one to copy to a board. A link gives it each other name.
#include "armnn/armnn.h"
#include "tool.h"

int main(int argc, char **argv)
{
    return run_tool(&execute_network, 1, argc, argv);
}
