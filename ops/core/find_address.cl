// Writes where a buffer lies on the device.
#include "base.clh"

KERNEL find_address(global const uchar* buffer, global ulong* address) { *address = (ulong)buffer; }
