// Each work-group takes one list of keys and writes its best, in order.
#include "keys.clh"
#include "selection_args.clh"

#define KEY_PARAMS global const ulong* restrict list
#define KEY_ARGUMENTS list
INLINE ulong key_at(int index, KEY_PARAMS) { return list[index]; }

#include "select.clh"

KERNEL best_keys(global const ulong* restrict keys, long keys_offset, global ulong* restrict best,
                 long best_offset, const KeyLists lists) {
  local Selection selection;
  const long list = GROUP_NUMBER;
  write_best(&selection, lists.length, best + best_offset + list * lists.wanted, lists.wanted,
             keys + keys_offset + list * lists.length);
}
