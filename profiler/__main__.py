"""Count, bound and time PyTorch models. One model prints its layers; several print a comparison."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from profiler._results.table import check_depth
from profiler._results.text import optional, printable
from profiler._speed.hardware import Hardware
from profiler._zoo.compare import Comparison, compare

_EXAMPLES = """examples:
  tml-profile resnet50 --depth 1
  tml-profile 'resnet*' timm:convnext_tiny --hardware a100 --csv zoo.csv --plot zoo.png
  tml-profile train.py:make_model --input 1x28x28 --batch 1 32 --measure
"""


def _numbers(text: str) -> list[int]:
    if not re.fullmatch(r"0*[1-9]\d*([x,]0*[1-9]\d*)*", text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up, or several joined by x or commas")
    return [int(part) for part in re.split("[x,]", text.lower())]


def _hardware(text: str) -> Hardware | str:
    if "," not in text:
        return text
    try:
        peak, bandwidth = map(float, text.split(","))
        return Hardware(peak, bandwidth)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not FLOP/s and bytes/s, such as 19.5e12,2e12") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tml-profile", description=__doc__, epilog=_EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a torchvision name, timm:NAME, a glob of either, package.module:factory or file.py:factory",
    )
    add(
        "--input", nargs="+", type=_numbers, metavar="SHAPE", help="of one sample, such as 3x224x224 (default: its own)"
    )
    add("--batch", nargs="+", type=_numbers, metavar="N", help="batch size; several make a sweep (default: 1)")
    add("--dtype", help="float32, float16, bfloat16 or float64")
    add("--device", help="where to run the models, such as cuda (default: cpu)")
    add(
        "--hardware",
        type=_hardware,
        help="for a roofline: v100, t4, a100, a100-40gb, h100, h200, l4, rtx4090, 'FLOP/s,bytes/s', or 'measure' "
        "(the default with --measure or --plot)",
    )
    add("--measure", action="store_true", help="time the models")
    add("--no-fold", action="store_true", help="count BatchNorms that could fold")
    add("--depth", type=int, help="how deep one model's table goes")
    add("--csv", type=Path, metavar="FILE", help="write a row for each model and batch size")
    add("--json", type=Path, metavar="FILE", help="write the same rows, each with its layers")
    add("--plot", type=Path, metavar="FILE", help="draw the roofline, as .png, .svg or .pdf")
    return parser


def _check_outputs(args: argparse.Namespace) -> None:
    """Before any work, so that none is lost."""
    paths = [path for path in (args.csv, args.json, args.plot) if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("--csv, --json and --plot need different files")
    for path in paths:
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"cannot write {str(path)!r}: it is a folder, or its folder does not exist")
    if args.plot is not None:
        optional("matplotlib", "plot").use("Agg")
        formats = optional("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
        if args.plot.suffix[1:].lower() not in formats:
            raise ValueError(f"--plot needs a file that ends in one of: {', '.join(formats)}")


def _show(entries: Comparison, depth: int | None, plot: Path | None) -> None:
    first = entries[0]
    if len(entries) > 1:
        print(entries)
    elif first.report is not None:
        heading = f"{printable(first.model)}, input {'x'.join(map(str, first.input_shape))}"
        print(*filter(None, (heading, first.report.table(depth), first.roofline, first.measurement)), sep="\n\n")
    if plot is not None and any(entry.roofline for entry in entries):
        figure = (first.roofline if len(entries) == 1 and first.roofline else entries).plot(plot)
        optional("matplotlib.pyplot", "plot").close(figure)


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 1 if a model failed, 2 for bad options, and 130 after an interrupt."""
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # `python -m` has it, but an installed command does not
    try:
        check_depth(args.depth)
        _check_outputs(args)
        entries = compare(
            args.models,
            input_size=args.input and [number for part in args.input for number in part],
            batch=args.batch and [number for part in args.batch for number in part],
            dtype=args.dtype,
            device=args.device,
            hardware=args.hardware or ("measure" if args.measure or args.plot else None),
            measure=args.measure,
            fold_bn=not args.no_fold,
            csv=args.csv,
            json=args.json,
            progress=True,
        )
        _show(entries, args.depth, args.plot)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, ImportError, OSError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        print("interrupted; the files have the rows that were finished", file=sys.stderr)
        return 130
    failed = [entry for entry in entries if entry.error is not None]
    if failed:
        summary = (
            f"{failed[0].model}: {failed[0].error}" if len(entries) == 1 else f"{len(failed)} of {len(entries)} failed"
        )
        print(f"tml-profile: {printable(summary)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
