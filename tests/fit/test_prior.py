"""The learned prior: its file, and the script that makes it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from fit_cases import accuracy, shown, villages

import wmp_torch as wmp
from wmp_torch.fit import blend, prior
from wmp_torch.fit.pipeline import weigh

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize("for_guesses", [False, True])
def test_the_shipped_prior_is_small_and_holds_no_pickle(for_guesses):
    path = prior.folder / prior.file_name(for_guesses)
    assert path.stat().st_size < 250_000
    with np.load(path, allow_pickle=False) as stored:
        assert all(stored[name].dtype.kind in "fiU" for name in stored)


@pytest.mark.parametrize(("share", "with_guesses"), [(0.02, False), (0.3, False), (0.1, True)])
def test_training_judges_the_probabilities_that_classify_gives(share, with_guesses, monkeypatch):
    """Also shows that the shipped prior knows every term and fact of today's sources."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    import prior_examples
    import prior_tasks
    import prior_training

    network = prior.load_network(prior.folder / prior.file_name(with_guesses))
    layers = []
    for weight, bias in network.layers:
        layers += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.SiLU()]
        layers[-2].load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
    samples = []
    make_sample = prior_examples.make_sample
    monkeypatch.setattr(prior_examples, "make_sample", lambda *args: samples.append(make_sample(*args)) or samples[-1])

    edge_index, y = villages(20)
    options = {"num_classes": 4, "guesses": wmp.paper.noisy_labels(y, 0.4, 4) if with_guesses else None}
    task = prior_tasks.Task("villages", "", wmp.Graph(edge_index), y.numpy(), shown(y, share).numpy(), options)
    example = prior_examples.example_of(np.random.default_rng(0), task)
    assert set(example.names) <= set(network.inputs.terms) and set(example.facts) <= set(network.inputs.facts)
    batch = prior_training.batch_of([example], network.inputs, prior_training.vectors_of([example], network.inputs))
    found = prior_training.losses(torch.nn.Sequential(*layers[:-1]), batch)[0].item()
    proba = weigh(samples[-1]).proba(example.hidden.astype(np.float32))
    truth = proba[example.hidden_classes, np.arange(proba.shape[1])]
    weight = np.exp(-example.hidden_offset)[example.hidden_classes]
    assert found == pytest.approx(np.average(-np.log(truth), weights=weight), rel=0.02)


def test_the_gradient_through_the_posterior_mode(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import prior_examples
    import prior_tasks
    import prior_training

    monkeypatch.setattr(blend, "_CONVERGED", 1e-5)
    edge_index, y = villages(20)
    task = prior_tasks.Task("villages", "", wmp.Graph(edge_index), y.numpy(), shown(y, 0.1).numpy(), {"num_classes": 4})
    examples = [prior_examples.example_of(np.random.default_rng(0), task)]
    inputs = prior_training.inputs_for(examples)
    batch = prior_training.batch_of(examples, inputs, prior_training.vectors_of(examples, inputs))
    size = len(inputs.terms) + 4

    def mode(mean, log_precision):
        return prior_training.PosteriorMode.apply(batch, mean, log_precision.exp().diag_embed())

    start = torch.full((1, size), 0.1, requires_grad=True), torch.full((1, size), 2.0, requires_grad=True)
    with pytest.warns(UserWarning, match="double precision"):
        assert torch.autograd.gradcheck(mode, start, eps=0.01, atol=0.003)


def test_the_script_makes_a_prior_that_classify_takes(tmp_path, monkeypatch):
    edge_index, y = villages()
    np.savez(tmp_path / "villages.npz", edges=edge_index, y=y)
    options = [
        "--tasks",
        "12",
        "--epochs",
        "10",
        "--workers",
        "1",
        "--groups",
        "2",
        "--examples",
        tmp_path / "examples",
    ]
    command = [sys.executable, BENCHMARKS / "train_prior.py", tmp_path, "--leave-out", tmp_path / "priors", *options]
    subprocess.run(command, check=True)
    monkeypatch.setattr(prior, "folder", tmp_path / "priors" / "villages")
    labels = shown(y, 0.2)
    assert accuracy(wmp.classify(edge_index, labels).pred, y, labels) > 0.85
