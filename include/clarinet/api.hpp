#pragma once

/// Marks what the library exports. All else in it is hidden.
#define CLARINET_API [[gnu::visibility("default")]]
