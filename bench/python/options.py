"""The command line that the benchmarks share."""

import argparse
from collections.abc import Collection


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"it is {number}; it must be at least 1")
    return number


def make_parser(description: str | None, *, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=rounds)
    return parser


def parse_with_cases(parser: argparse.ArgumentParser, known: Collection[str]) -> argparse.Namespace:
    """The result's `cases` are those named, or else all."""
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(known)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(known):
        parser.error(f"unknown case {min(unknown)}; use {', '.join(known)}")
    arguments.cases = arguments.cases or list(known)
    return arguments
