// Many layers in one persistent launch. A task is some of one layer's work-groups, run by that layer's own
// kernel, which is linked in (task.clh). The layers, their arguments and their dependencies are a table.
//
//   draw a ticket --> load weights --> wait for the layers before --> compute --> count the task as finished
//
// Tickets follow the layers' topological order, and a task waits only for lower ones, which running
// work-groups hold. So the launch ends however few of its work-groups the GPU admits.
// Defines: PROGRAMS(EACH), the kernels' numbers.
#include "chain.clh"
#include "hopper.clh"

#define DECLARE(program) TASK_ENTRY(program);
PROGRAMS(DECLARE)

// The records of the coming layers wait in local memory, since each wait empties the compute unit's cache.
#define NEAR_LAYERS 4
#define LAYER_PIECES (sizeof(ChainLayer) / 16)

// `times`, unless null, takes each layer's start and end.
KERNEL chain(global const ChainLayer* table, const uint layers, const uint last_ticket, global uint* state,
             global uint* status, global ulong* times, global void* buffer0, global void* buffer1,
             global void* buffer2, global void* buffer3, global void* buffer4, global void* buffer5,
             global void* buffer6, global void* buffer7) {
  local uchar memory[CHAIN_LOCAL_BYTES] __attribute__((aligned(1024)));
  local ChainLayer near[NEAR_LAYERS] __attribute__((aligned(16)));
  local uint end_tickets[CHAIN_MOST_LAYERS];
  local Chain chain;
  USE_HOPPER();
  if (chain_item() < layers) end_tickets[chain_item()] = table[chain_item()].end_ticket;
  const bool is_scheduler = get_local_id(0) == SCHEDULER;
  uint drawn = 0;
  if (is_scheduler) {
    const uint run = state[CHAIN_RUNS * CHAIN_STATE_PITCH];
    drawn = draw_ticket(state, last_ticket);
    chain = (Chain){{buffer0, buffer1, buffer2, buffer3, buffer4, buffer5, buffer6, buffer7},
                    state,
                    status,
                    times,
                    run,
                    last_ticket};
  }
  uint layer = 0;
  ROLLED for (uint round = 0;; ++round) {
    if (is_scheduler) chain.tickets[round % 2] = drawn;
    CP_ASYNC_WAIT(0);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const uint ticket = broadcast_lane0(chain.tickets[round % 2]);
    if (is_scheduler && round > 0) {
      asm volatile("red.release.gpu.global.add.u32 [%0],1;" ::"l"(finished_tasks(&chain, layer)) : "memory");
      if (times)
        asm volatile("red.global.max.u64 [%0],%1;" ::"l"(times + 2 * layer + 1), "l"(nanoseconds_now()));
    }
    if (ticket + GROUP_COUNT > last_ticket) {
      if (is_scheduler && ticket == last_ticket) atomic_inc(state + CHAIN_RUNS * CHAIN_STATE_PITCH);
      return;
    }
    const uint fetched = round > 0 ? layer + NEAR_LAYERS : 0;
    ROLLED while (ticket >= end_tickets[layer]) layer += 1;
    const uint number = ticket - (layer > 0 ? end_tickets[layer - 1] : 0);
    const uint coming = max(fetched, layer) + chain_item() / LAYER_PIECES,
               piece = chain_item() % LAYER_PIECES;
    if (coming < min(layer + NEAR_LAYERS, layers))
      cp_async(SHARED(near + coming % NEAR_LAYERS) + 16 * piece,
               (global const uint4*)(table + coming) + piece, 16, true);
    CP_ASYNC_COMMIT();
    if (layer >= fetched) {
      CP_ASYNC_WAIT(0);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    local const ChainLayer* record = near + layer % NEAR_LAYERS;
#define RUN(program) \
  case program: drawn = JOIN(task_, program)(&chain, record, number, memory); break;
    switch (broadcast_lane0(record->program)) { PROGRAMS(RUN) }
  }
}
