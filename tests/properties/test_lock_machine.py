"""Whatever a team does, a check from the lock gives what the real files give, or says that it cannot know."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import trtcheck
from tests.support.locks import LOCK, commit, git
from tests.support.plans import plan
from tests.support.tools import PLAN_CONFIG, write
from trtcheck.checker.project import Request
from trtcheck.lock.update import update_locks
from trtcheck.storage.stores import Storage

TARGET = trtcheck.Target(triton="24.08", gpus=("L4",))
PLANS = [plan(), plan("10.3.0.26"), plan("10.3.0.26", layers=1), plan("10.3.0.26", "7.5")]
models, versions, plans = st.sampled_from("abc"), st.integers(1, 3), st.sampled_from(PLANS)


def lock(*paths, **options):
    for update in update_locks(Request(paths), Storage(), **options):
        update.write()


def report():
    """The verdict of each served engine, and the findings on the lock."""
    found = trtcheck.check("models", TARGET)
    verdicts = {engine.path: engine.verdict for engine in found.engines if engine.served and engine.read_from}
    unknown = {engine.path for engine in found.engines if engine.served and engine.verdict == "unknown"}
    return verdicts, unknown, [finding for finding in found.findings if finding.rule == "lock-stale"]


def path_of(model, version):
    return f"models/{model}/{version}/model.plan"


def expected(engines):
    """What Triton does with these files: it serves each model's newest version."""
    newest = dict(sorted(engines))
    return {path_of(*each): "loads" if engines[each] in PLANS[1:3] else "fails" for each in newest.items()}


class Team(RuleBasedStateMachine):
    """`disk` has the engines that are here, and `locked` the real ones that the lock was last told of."""

    @initialize()
    def start(self):
        self.before, self.top = os.getcwd(), tempfile.TemporaryDirectory()
        os.chdir(self.top.name)
        git("init", "work")
        os.chdir("work")
        write({".gitignore": "*.plan\n", "models/keep/config.pbtxt": PLAN_CONFIG})
        self.disk, self.locked, self.disputed, self.steps = {}, {}, set(), 0
        self.build("keep", 1, PLANS[1])
        self.lock_all()

    def teardown(self):
        if hasattr(self, "top"):
            os.chdir(self.before)
            self.top.cleanup()

    def forget(self, is_gone):
        self.locked = {key: content for key, content in self.locked.items() if not is_gone(key)}
        self.disputed &= self.locked.keys()

    def clear_disk(self):
        for path in Path("models").glob("*/[0-9]"):
            shutil.rmtree(path)
        self.disk = {}

    @rule(model=models, version=versions, content=plans)
    def build(self, model, version, content):
        write({f"models/{model}/config.pbtxt": PLAN_CONFIG, path_of(model, version): content})
        self.disk[model, version] = content

    @precondition(lambda self: self.disk)
    @rule(data=st.data())
    def roll_back(self, data):
        model, version = data.draw(st.sampled_from(sorted(self.disk)))
        shutil.rmtree(f"models/{model}/{version}")
        del self.disk[model, version]

    @rule(model=models)
    def delete_model(self, model):
        shutil.rmtree(f"models/{model}", ignore_errors=True)
        self.disk = {key: content for key, content in self.disk.items() if key[0] != model}

    @rule()
    def lock_all(self):
        lock()
        self.forget(lambda key: not os.path.exists(f"models/{key[0]}"))
        self.locked |= self.disk
        self.disputed -= self.disk.keys()

    @precondition(lambda self: self.disk)
    @rule(data=st.data())
    def prune(self, data):
        model, _ = data.draw(st.sampled_from(sorted(self.disk)))
        lock(f"models/{model}", prune=True)
        self.forget(lambda key: key[0] == model)
        self.locked |= {key: content for key, content in self.disk.items() if key[0] == model}

    @rule()
    def clone(self):
        commit()
        self.steps += 1
        git("clone", ".", f"../{self.steps}")
        os.chdir(f"../{self.steps}")
        self.disk = {}

    @rule(ours=st.tuples(models, versions, plans), theirs=st.tuples(models, versions, plans), prefer=st.booleans())
    def merge(self, ours, theirs, prefer):
        self.lock_all()
        commit()
        base, changes = git("rev-parse", "HEAD").strip(), []
        for model, version, content in (theirs, ours):
            other = git("rev-parse", "HEAD").strip()
            git("checkout", "--detach", base)
            self.clear_disk()
            self.build(model, version, content)
            lock()
            commit()
            if self.locked.get((model, version)) != content or (model, version) in self.disputed:
                changes.append(((model, version), content))
        self.clear_disk()
        is_disputed = len(changes) == 2 and changes[0][0] == changes[1][0] and changes[0][1] != changes[1][1]
        try:
            git("merge", other, *(["--strategy-option=ours"] if prefer and is_disputed else []))
        except subprocess.CalledProcessError:
            lock()
            commit()
        self.locked |= dict(changes)
        self.disputed = (self.disputed - dict(changes).keys()) | ({changes[0][0]} if is_disputed else set())

    @invariant()
    def the_lock_tells_the_truth(self):
        verdicts, unknown, stale = report()
        live = {key: content for key, content in self.locked.items() if os.path.exists(f"models/{key[0]}")}
        here = {model for model, _ in self.disk}
        real = {key: content for key, content in live.items() if key[0] not in here} | self.disk
        may_be_unknown = {path_of(*key) for key in self.disputed - self.disk.keys()}
        assert unknown <= may_be_unknown
        assert verdicts == {path: verdict for path, verdict in expected(real).items() if path not in unknown}
        assert stale or not unknown
        if expected(live) != expected(real):  # a fresh clone would be told something else
            assert stale
        assert LOCK.exists()


TestTeam = Team.TestCase
TestTeam.settings = settings(
    max_examples=25, stateful_step_count=14, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
