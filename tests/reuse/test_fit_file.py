"""The stored format. `python test_fit_file.py` adds the files of a new version; those of earlier ones never change."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from reuse_cases import NAMES, every, words_for, world

import wmp_torch as wmp
from wmp_torch.reuse import file

FOLDER = Path(__file__).parent / "released"
RELEASED = sorted(FOLDER.glob("*.wmp"))
SMALL = FOLDER / "1-guesses.wmp"


def evidence_in(arrays, kind):
    """The arguments of `apply`, but for the labels."""
    if kind == "guesses":
        return {"guesses": NAMES[arrays["guesses"]], "edge_weight": arrays["weight"]}
    frame = pd.DataFrame(arrays["words"]).add_prefix("word ").assign(amount=arrays["amount"], town=arrays["town"])
    return {"x": frame, "edge_type": arrays["edge_type"], "directed": True}


def answers_of(fit, arrays, kind, device="cpu"):
    evidence = evidence_in(arrays, kind)
    labelled = fit.apply(arrays["edges"], NAMES[arrays["y"]], arrays["mask"], **evidence, device=device)
    bare = fit.apply(arrays["edges"], **evidence, device=device)
    found = {"labelled": labelled.proba, "bare": bare.proba, "novelty": labelled.novelty}
    return {name: values.cpu().numpy() for name, values in found.items()}


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file_still_gives_its_answers(path, device):
    arrays = np.load(path.with_suffix(".npz"))
    for name, found in answers_of(wmp.load_fit(path), arrays, path.stem.split("-")[1], device).items():
        np.testing.assert_allclose(found, arrays[name], atol=1e-3)


def test_a_new_process_reads_it_without_lightgbm_or_pickle():
    code = "import sys, pickle, wmp_torch.reuse as r; pickle.loads = pickle.load = None; print(r.load_fit(sys.argv[1]))"
    code += "; assert 'lightgbm' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code, FOLDER / "1-features.wmp"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Fit(3 classes, 74 columns, directed)\n"), done.stderr


def test_saving_again_gives_the_same_bytes(tmp_path):
    wmp.load_fit(SMALL).save(tmp_path / "first.wmp")
    wmp.load_fit(tmp_path / "first.wmp").save(str(tmp_path / "second.wmp"))
    assert (tmp_path / "first.wmp").read_bytes() == (tmp_path / "second.wmp").read_bytes()


def test_damage_is_reported_or_changes_nothing(tmp_path):
    whole = SMALL.read_bytes()
    wmp.load_fit(SMALL).save(tmp_path / "whole.wmp")
    rng = np.random.default_rng(0)
    cut = [whole[:length] for length in (0, 1, 100, len(whole) // 2, len(whole) - 1)]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in rng.integers(len(whole), size=150)
    ]
    refused = 0
    for contents in [*cut, *flipped, b"node,label\n1,red\n"]:
        (tmp_path / "model.wmp").write_bytes(contents)
        try:
            wmp.load_fit(tmp_path / "model.wmp").save(tmp_path / "again.wmp")
        except ValueError as error:
            assert "model.wmp is damaged" in str(error)
            refused += 1
        else:
            assert (tmp_path / "again.wmp").read_bytes() == (tmp_path / "whole.wmp").read_bytes()
    assert refused > 100


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": file.VERSION + 1, "schema": "of another shape"}, "version 2 of the format.*upgrade"),
        ({"schema": {"record": "os.system", "fields": {"command": "true"}}}, "damaged"),
    ],
)
def test_a_newer_or_foreign_document_is_refused(changes, message, tmp_path):
    with zipfile.ZipFile(SMALL) as source, zipfile.ZipFile(tmp_path / "model.wmp", "w") as target:
        for name in source.namelist():
            contents = source.read(name)
            target.writestr(name, json.dumps(json.loads(contents) | changes) if name == "fit.json" else contents)
    with pytest.raises(ValueError, match=message):
        wmp.load_fit(tmp_path / "model.wmp")


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "")

    (tmp_path / "model.wmp").write_bytes(b"yesterday")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail)
    with pytest.raises(OSError, match="No space left"):
        wmp.load_fit(SMALL).save(tmp_path / "model.wmp")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"yesterday"]


def release():
    edges, y, frame = world(0, 120)
    arrays = {"edges": edges[:, (edges < 117).all(0)].numpy(), "y": y.numpy(), "mask": every(3, 120).numpy()}
    arrays |= {"weight": 1 + arrays["edges"].sum(0) % 5, "edge_type": arrays["edges"].sum(0) % 3 // 2}
    arrays |= {"guesses": wmp.paper.noisy_labels(y, 0.5, 3).numpy(), "words": words_for(y).to(torch.uint8).numpy()}
    arrays |= {"amount": frame["amount"].to_numpy(), "town": frame["town"].to_numpy(str)}
    for kind, val_mask in {"guesses": None, "features": np.arange(120) % 3 == 1}.items():
        path = FOLDER / f"{file.VERSION}-{kind}.wmp"
        assert not path.exists()
        evidence = evidence_in(arrays, kind)
        fit = wmp.classify(arrays["edges"], NAMES[y], arrays["mask"], val_mask=val_mask, **evidence).fit
        fit.save(path)
        np.savez_compressed(path.with_suffix(".npz"), **arrays, **answers_of(fit, arrays, kind))


if __name__ == "__main__":
    release()
