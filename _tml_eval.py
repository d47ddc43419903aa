"""Where `tml-eval` starts. It is outside the package, so that Ctrl-C is answered in one line while torch loads too."""

import sys


def main() -> int:
    try:
        from torchmetrics_lite.__main__ import main as run
    except KeyboardInterrupt:
        print("tml-eval: interrupted", file=sys.stderr)
        return 130
    return run()
