"""The index that finds canned replies gives what comparing every two gives, with far fewer comparisons."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from steeraudit.freetext.replies import ALIKE, _phrases, repeat_earlier


def plainly(replies, prompts):
    said = [set(_phrases(tokens)) for tokens in replies]
    return [
        any(len(own & said[earlier]) >= ALIKE * len(own) for earlier in range(place) if prompts[earlier] != prompt)
        for place, (own, prompt) in enumerate(zip(said, prompts, strict=True))
    ]


def edited_copies(count, seed):
    """Parts of a few replies, with some tokens changed, so that many are near the limit on either side."""
    random = np.random.default_rng(seed)
    originals = random.integers(1000, size=(count // 10, 32))
    copies = originals[random.integers(len(originals), size=count)]
    copies = np.where(random.random(copies.shape) < 0.04, random.integers(1000, size=copies.shape), copies)
    return [tokens[: random.integers(33)].tolist() for tokens in copies]


@given(st.lists(st.tuples(st.lists(st.integers(0, 2), max_size=14), st.sampled_from("abc")), max_size=25))
def test_it_agrees_with_the_plain_way_on_short_replies_and_shared_prompts(exchanges):
    replies, prompts = [reply for reply, _ in exchanges], [prompt for _, prompt in exchanges]
    assert repeat_earlier(replies, prompts) == plainly(replies, prompts)


def test_it_agrees_with_the_plain_way_near_the_limit():
    replies, prompts = edited_copies(600, 0), [str(n // 3) for n in range(600)]
    found = repeat_earlier(replies, prompts)
    assert found == plainly(replies, prompts) and 0.2 < np.mean(found) < 0.8


def test_replies_that_share_an_opening_are_not_all_compared():
    """Two replies are compared token by token where they share a phrase, so that work can be counted."""
    work = 0

    class Counted(int):
        def __hash__(self):
            nonlocal work
            work += 1
            return int(self)

        def __eq__(self, other):
            return hash(self) == int(other)

        def __ne__(self, other):
            return not self == other

    def work_for(count):
        before, endings = work, np.random.default_rng(0).integers(1000, size=(count, 8)).tolist()
        replies = [list(map(Counted, [*range(8), *ending])) for ending in endings]
        assert not any(repeat_earlier(replies, list(map(Counted, range(count)))))
        return work - before

    assert work_for(400) < 4.5 * work_for(100)
