"""Make the blend's prior from generated graphs and folders of real ones.

    python benchmarks/train_prior.py GRAPHS RICH CLOUDS -o wmp_torch/fit [--guesses]
    python benchmarks/train_prior.py GRAPHS RICH CLOUDS --leave-out PRIORS [--guesses]

The second form deals the real graphs into groups, fits a prior without each group, and writes it into PRIORS/NAME for
every graph that it has not seen. The accuracy benchmarks take that folder as `--priors`.
"""

import argparse
import multiprocessing
import os
import pickle
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from prior_examples import Example, example_of
from prior_graphs import Real, family, load_real
from prior_tasks import draw_task
from prior_training import train

from wmp_torch.fit.prior import file_name

_CHUNK = 100
_TASKS = 46_000
_GUESS_TASKS = 20_000


@cache
def real_data(folders: tuple[Path, ...]) -> list[Real]:
    return list(load_real(folders))


def make_examples(folders: tuple[Path, ...], seed: int, for_guesses: bool, numbers: range) -> list[Example]:
    warnings.simplefilter("ignore")  # the guesses' regressions are stopped early
    examples = []
    for number in numbers:
        rng = np.random.default_rng([seed, number, 1])
        if (task := draw_task(rng, real_data(folders), for_guesses)) and (example := example_of(rng, task)):
            examples.append(example)
    return examples


def fit_without(examples_file: Path, epochs: int, seed: int, families: set[str], outputs: list[Path]) -> None:
    examples = [one for one in pickle.loads(examples_file.read_bytes()) if family(one.source) not in families]
    network = train(examples, epochs, seed)
    for output in outputs:
        output.parent.mkdir(parents=True, exist_ok=True)
        network.save(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help="of .npz files with `edges` or `x`, and `y`")
    parser.add_argument("-o", "--output", type=Path, help="the folder for the prior that has seen everything")
    parser.add_argument("--leave-out", type=Path, metavar="PRIORS")
    parser.add_argument("--guesses", action="store_true", help="make the prior of calls that have guesses")
    parser.add_argument("--groups", type=int, default=3)
    parser.add_argument("--tasks", type=int, help=f"by default {_TASKS}, or {_GUESS_TASKS} with --guesses")
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--examples", type=Path, help="a file that is used again if there; by default in data/")
    args = parser.parse_args()

    file = file_name(args.guesses)
    tasks = args.tasks or (_GUESS_TASKS if args.guesses else _TASKS)
    examples_file = args.examples or Path("data", file).with_suffix(".examples.pickle")
    jobs = [(set(), [args.output / file])] if args.output else []
    if args.leave_out:
        names = {"digits", *(path.stem for folder in args.folders for path in folder.glob("*.npz"))}
        families = sorted(set(map(family, names)))
        for group in (set(families[first :: args.groups]) for first in range(args.groups)):
            jobs.append((group, [args.leave_out / name / file for name in names if family(name) in group]))

    # Each worker takes one core, in all libraries.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(args.workers, spawn, torch.set_flush_denormal, (True,)) as pool:
        if not examples_file.exists():
            numbers = [range(tasks)[first : first + _CHUNK] for first in range(0, tasks, _CHUNK)]
            chunks = pool.map(partial(make_examples, tuple(args.folders), args.seed, args.guesses), numbers)
            examples = [example for chunk in chunks for example in chunk]
            print(dict(Counter(example.kind for example in examples)), flush=True)
            examples_file.parent.mkdir(parents=True, exist_ok=True)
            examples_file.write_bytes(pickle.dumps(examples))
            del examples
        for done in [pool.submit(fit_without, examples_file, args.epochs, args.seed, *job) for job in jobs]:
            done.result()


if __name__ == "__main__":
    main()
