"""Where `tml-eval` starts. It is outside the package, so that Ctrl-C is answered in one line while torch loads too."""

import gc
import sys


def main() -> int:
    gc.disable()  # what torch loads lives to the end, so each search of it for garbage is time lost
    try:
        from torchmetrics_lite.__main__ import main as run

        gc.freeze()
    except KeyboardInterrupt:
        print("tml-eval: interrupted", file=sys.stderr)
        return 130
    finally:
        gc.enable()
    return run()
