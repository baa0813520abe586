/* The keel program, with a device that is lost as soon as the server is ready. With
 * KEEL_TEST_DRIVER_HANGS set, closing the engine then never returns, as in a stuck driver. */
#include "cli/command.h"
#include "cli/load.h"

#include <stdlib.h>
#include <unistd.h>

const build_info keel_build = {"test", "test", 0};

static status lost_health(engine *e, diag *d) {
    (void)e;
    return fail(d, ERR_DEVICE, "the device was lost");
}

static void stuck_close(engine *e) {
    while (getenv("KEEL_TEST_DRIVER_HANGS"))
        pause();
    unload_engine(e);
}

#define engine_health lost_health
#define unload_engine stuck_close

// NOLINTBEGIN(bugprone-suspicious-include)
#include "cli/main.c"
#include "cli/serve.c"
// NOLINTEND(bugprone-suspicious-include)
