"""Seeded, so that every run tries the same inputs."""

import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.fuzz_targets import TARGETS
from tests.support.plans import DTYPES, LAYOUTS, plan
from trtcheck.discovery.shell import Shell
from trtcheck.formats.plan.reader import read_source
from trtcheck.formats.triton.config import parse_config
from trtcheck.formats.triton.writer import string_literal
from trtcheck.storage.source import Memory
from trtcheck.text import printable, shell_line

quickly = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
PIECES = st.binary(max_size=4) | st.sampled_from(
    [bytes([byte]) for byte in b"\0\xff\n\"'$\\{}[]():- #"] + [b"\xff" * 8, b"9" * 30]
)
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 8), PIECES, st.booleans()), max_size=4)
NAMES = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=120)


def edited(data, edits):
    for place, removed, piece, keeps_length in edits:
        start = place * 7919 % (len(data) + 1)
        data = data[:start] + piece + data[start + (len(piece) if keeps_length else removed) :]
    return data


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_damaged_input_gets_an_answer(target):
    @quickly
    @given(st.sampled_from(TARGETS[target]()), EDITS)
    def holds(seed, edits):
        target(edited(seed, edits))

    holds()


@quickly
@given(
    st.sampled_from(LAYOUTS),
    st.lists(
        st.tuples(
            NAMES,
            st.sampled_from(["input", "output"]),
            st.sampled_from(DTYPES),
            st.lists(st.integers(-1, 60000), max_size=8).map(tuple),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sets(NAMES, max_size=3),
    st.binary(max_size=300),
)
def test_whatever_is_written_into_a_plan_is_read_back(version, tensors, plugins, weights):
    found = read_source("a", Memory(plan(version, tensors=tensors, profiles=(), plugins=plugins, weights=weights)))
    assert [tensor[:4] for tensor in found.tensors] == tensors
    assert {plugin.name for plugin in found.plugins} == plugins


@quickly
@given(NAMES)
def test_any_name_survives_a_config(name):
    assert parse_config("", f"name: {string_literal(name)}".encode()).message.name == name


@quickly
@given(st.lists(st.text(st.characters(min_codepoint=32, max_codepoint=126, exclude_characters="$")), max_size=5))
def test_quoted_words_are_split_as_a_shell_splits_them(words):
    line = shell_line(["run", *words], "sh")
    assert [word.text for word in next(Shell({}).run(line)).words] == shlex.split(line) == ["run", *words]


@quickly
@given(st.text())
def test_printable_text_is_printable(text):
    assert printable(text).isprintable()
