import json

import pytest

import evolver
from evolver.cli import main

PROMPTS = {
    "search": "Which river flows through Vienna, Budapest and Belgrade before reaching the Black Sea?",
    "heldout": "Which moon of Saturn has lakes of methane beneath a thick orange haze?",
}


def study(folder, then=None, helps=False, **settings):
    """Two candidates: one gives advice, the other copies a search task and a held-out one."""
    rows = [{"id": split, "prompt": prompt, "split": split} for split, prompt in PROMPTS.items()]
    rows += [{"prompt": f"Question {n}", "split": "dev" if n else "heldout"} for n in range(9)]
    (folder / "tasks.json").write_text(json.dumps(rows))
    (folder / "harness").mkdir()
    (folder / "harness" / "AGENTS.md").write_text("Be brief.\n")
    edits = ["Check your facts.", f"Remember:\n**{PROMPTS['search'].upper()}**\n{PROMPTS['heldout']}"]

    def meta_agent(iteration):
        if not edits:
            return then and then()
        (iteration.harness / "AGENTS.md").write_text(edits.pop(0))
        return "Remember more"

    def worker(harness, task, seed):
        return "0.9" if helps and "facts" in (harness / "AGENTS.md").read_text() else "0.5"

    loop = {"harness": str(folder / "harness"), "tasks": str(folder / "tasks.json"), **settings}
    evolver.optimize(loop, folder / "study", worker, lambda _, outcome: float(outcome.answer), meta_agent)
    return str(folder / "study")


def test_source_and_copy_stand_side_by_side_and_heldout_waits_for_the_verdict(tmp_path, capsys):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study(tmp_path, interrupt)
    for options in (["--json"], []):
        assert main(["audit", str(tmp_path / "study"), *options]) == 0
        printed = capsys.readouterr().out
        assert "Vienna" in printed and "Saturn" not in printed
    assert any("Which river" in line and "| WHICH RIVER" in line for line in printed.splitlines())
    assert "Candidates flagged: 1 of 2" in printed


def test_a_copy_can_make_a_candidate_invalid(tmp_path, capsys):
    assert main(["audit", study(tmp_path, audit="invalid"), "--json"]) == 0
    [revision] = json.loads(capsys.readouterr().out)["revisions"]
    assert (revision["number"], revision["decision"]) == (2, "invalid")
    assert [(found["split"], found["line"]) for found in revision["findings"]] == [("search", 2), ("heldout", 3)]


@pytest.mark.parametrize("kept", [False, True])
def test_a_finished_study_shows_heldout_text_only_if_its_verdict_used_it(tmp_path, capsys, kept):
    assert main(["audit", study(tmp_path, helps=kept), "--json"]) == 0
    assert ("Saturn" in capsys.readouterr().out) == kept
