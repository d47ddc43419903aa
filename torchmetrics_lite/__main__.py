"""The command line: `tml-eval coco GT.json RESULTS.json`, or `python -m torchmetrics_lite coco ...`."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from torchmetrics_lite._optional import require
from torchmetrics_lite.command.arguments import parser
from torchmetrics_lite.command.display import print_classes, print_errors, printable
from torchmetrics_lite.command.evaluation import findings_of, read, save_plots


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Errors and warnings are one line each, on standard error."""
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message).removeprefix("FileMetric: "))
            _run(args)
    except OSError as error:
        _tell("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, ImportError) as error:
        _tell("error", error)
    except MemoryError:
        _tell("error", f"{args.ground_truth} and {args.results} do not fit in this machine's memory")
    except KeyboardInterrupt:
        print("tml-eval: interrupted", file=sys.stderr)
        return 130
    else:
        return 0
    return 1


def _run(args: argparse.Namespace) -> None:
    if args.plot:
        require("matplotlib", "plot")
        args.plot.mkdir(parents=True, exist_ok=True)
    metric = read(args)
    findings = findings_of(metric, args)
    if args.json:
        print(json.dumps(findings, indent=2))
    else:
        if "iou_type" in findings:
            print(f"{findings['iou_type']}:")
        print(metric.summary(findings))
        if args.per_class:
            print_classes(findings, metric.max_detection_thresholds[-1], metric.data.class_ids)
        if args.errors:
            print_errors(findings)
    if args.plot:
        save_plots(metric, findings, args.plot)


def _tell(kind: str, message: Any) -> None:
    print(f"tml-eval: {kind}: {printable(message)}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
