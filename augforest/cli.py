"""The command line: `augforest fit`, `show` and `list`."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import augforest

# A small data set gets small batches, so that an epoch still has this many steps.
_STEPS_AN_EPOCH, _LEAST_BATCH, _MOST_BATCH = 12, 16, 100


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # other libraries', about their own code
            warnings.filterwarnings("ignore", "The model did not learn")  # The report says so.
            warnings.showwarning = lambda message, *_, **__: _complain(message)
            args.command(args)
    except KeyboardInterrupt:
        _complain("interrupted" + ("; the same command resumes" if args.command is _fit else ""))
        return 130
    except Exception as error:
        _complain(" ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", [])]))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("augforest", description=augforest.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit = commands.add_parser("fit", help="learn a tree for a folder of images or a TU data set")
    fit.add_argument("folder", type=Path, help="a subfolder for each class, or a TU folder or zip")
    fit.add_argument("-o", "--output", type=Path, default=Path("policy.json"))
    fit.add_argument("--force", action="store_true", help="replace the output if it exists")
    fit.add_argument("--epochs", type=int, default=40, help="of one plain training (default: 40)")
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--budget", type=float, metavar="SECONDS", help="stop with the best so far")
    fit.add_argument("--device", help="by default, CUDA if it is available")
    fit.set_defaults(command=_fit)
    show = commands.add_parser("show", help="print a policy and where it came from")
    show.add_argument("policy", help="a file, or a name from `augforest list`")
    show.add_argument("--plot", type=Path, metavar="FILE", help="also draw it, as .png or .svg")
    show.set_defaults(command=_show)
    commands.add_parser("list", help="name the shipped policies").set_defaults(command=_list)
    return parser


def _fit(args: argparse.Namespace) -> None:
    from augforest.runtime.checkpoint import remove_checkpoint

    output = args.output.expanduser()
    if output.is_dir() or (output.exists() and not args.force):
        raise ValueError(f"{output} exists; name another file with -o, or replace it with --force")
    data = augforest.read_dataset(args.folder)
    print(data.summary, file=sys.stderr)
    # Beside the output, so that a folder that cannot be written to fails before the search.
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    policy = augforest.fit_tree(
        data.make_model,
        data.train,
        data.val,
        epochs=args.epochs,
        batch_size=min(max(len(data.train) // _STEPS_AN_EPOCH, _LEAST_BATCH), _MOST_BATCH),
        seed=args.seed,
        budget=args.budget,
        device=args.device,
        checkpoint=checkpoint,
        progress=sys.stderr.isatty(),
    )
    policy = policy.with_settings(**data.settings)
    policy.provenance["data"] = data.summary
    policy.save(output)
    remove_checkpoint(checkpoint)
    print(policy, policy.report, f"Saved as {output}", sep="\n\n")


def _show(args: argparse.Namespace) -> None:
    policy = augforest.load(args.policy)
    print(policy)
    for name, value in policy.provenance.items():
        print(f"{name}: {_shown(value)}")
    if args.plot:
        if not hasattr(policy, "plot"):
            raise ValueError("only trees and forests can be drawn; leave out --plot")
        policy.plot().savefig(args.plot.expanduser(), dpi=150)


def _list(args: argparse.Namespace) -> None:
    from augforest.policy.domain import all_domains

    entries = {name: entry for domain in all_domains() for name, entry in domain.shipped.items()}
    width = max(map(len, entries))
    for name in sorted(entries):
        print(f"{name:<{width}}  {entries[name].origin:<9}  {entries[name].summary}")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} {_shown(own)}" for name, own in value.items())
    return str(value)


def _complain(message: object) -> None:
    print("augforest:", *str(message).split(), file=sys.stderr)
