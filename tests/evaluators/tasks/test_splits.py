from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directives.errors import InputError
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.demo import demo_rows
from evaluators.tasks.splits import count_families, data_digest, split, without_copies_of
from tests.support.planted_endpoint import World

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "prompt": st.builds(
                "{} {}".format, st.sampled_from(["task", "TASK "]), st.integers(0, 40)
            ),
            "answer": st.sampled_from("abc"),
            "group": st.sampled_from(["", "", "", "x", "y", "z"]),
        }
    ),
    min_size=1,
    max_size=30,
)
STORIES = (
    "Mira packed {} jars of honey into a crate, and on the way to the market {} of them "
    "broke. How many are whole?",
    "A ferry leaves the harbour with {} cars on its lower deck and {} on the upper one. "
    "How many cars does it carry?",
    "渡轮离开港口时下层甲板上有{}辆汽车而上层甲板上有{}辆汽车请问这艘渡轮一共运载了多少辆汽车",
)


def numbered(count, **fields):
    return [{"id": n, "prompt": f"task {n}", "answer": "a", **fields} for n in range(count)]


def dealt(rows, stratum=None, **changes):
    config = DataConfig(path=rows, **changes)
    examples, test = load_examples(config)
    return split(examples, config, test, stratum)


def ids(splits):
    return [[example.task.id for example in part] for part in splits.named().values()]


def by_answer(example):
    return example.key.answer


@quick
@given(ROWS, st.randoms(), st.sampled_from([None, by_answer]))
def test_row_order_changes_nothing(rows, random, stratum):
    first, second = (
        dealt(order, stratum, family="group") for order in (rows, random.sample(rows, len(rows)))
    )
    assert ids(first) == ids(second)
    assert list(map(data_digest, first.named().values())) == list(
        map(data_digest, second.named().values())
    )


@quick
@given(ROWS, st.integers(0, 9), st.sampled_from([None, by_answer]))
def test_every_task_is_dealt_once_and_families_stay_whole(rows, seed, stratum):
    parts = list(dealt(rows, stratum, family="group", split_seed=seed).named().values())
    assert (
        len({example.task.id for part in parts for example in part})
        == sum(map(len, parts))
        == len(rows)
    )
    for name in (
        lambda example: example.task.prompt.split()[1],
        lambda example: example.task.fields["group"],
    ):
        homes = Counter(value for part in parts for value in set(map(name, part)) if value)
        assert set(homes.values()) <= {1}
    largest = max(Counter(example.family for part in parts for example in part).values())
    assert all(
        abs(len(part) - share * len(rows)) <= largest
        for part, share in zip(parts, (0.25, 0.25, 0.5), strict=True)
    )


@quick
@given(st.tuples(*[st.integers(1, 12)] * 3), st.integers(0, 5))
def test_counts_are_exact(counts, spare):
    assert tuple(map(len, ids(dealt(numbered(sum(counts) + spare), split=counts)))) == counts


def test_splits_are_the_same_in_every_release_and_follow_the_seed():
    assert ids(dealt(numbered(8))) == [["3", "2"], ["7", "1"], ["0", "5", "4", "6"]]
    assert ids(dealt(numbered(8), split_seed=1)) != ids(dealt(numbered(8)))


def test_one_more_row_moves_at_most_two_tasks():
    before, after = (ids(dealt(numbered(count))) for count in (200, 201))
    assert sum(len(set(old) - set(new)) for old, new in zip(before, after, strict=True)) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_each_split_gets_its_share_of_every_class(seed):
    rows = [
        {**row, "answer": "rare" if row["id"] < 4 else "ab"[row["id"] % 2]} for row in numbered(100)
    ]
    parts = dealt(rows, by_answer, split_seed=seed).named().values()
    shares = [Counter(map(by_answer, part)) for part in parts]
    assert shares == [{"rare": 1, "a": 12, "b": 12}] * 2 + [{"rare": 2, "a": 24, "b": 24}]


def test_a_separate_test_file_is_whole_and_its_duplicates_leave_the_other_splits():
    train, heldout, test = ids(dealt(numbered(24), test=numbered(4)))
    assert sorted(test) == [f"test/{n}" for n in range(4)]
    assert (len(train), sorted(map(int, train + heldout))) == (10, list(range(4, 24)))


def test_asking_for_too_many_is_refused():
    with pytest.raises(InputError, match="asks for 12 tasks, and the data holds 10"):
        dealt(numbered(10), split=(4, 4, 4))


def test_one_story_with_other_numbers_counts_once_and_auto_keeps_it_in_one_split():
    stories = [
        {"prompt": story.format(n * 1.5, n), "answer": f"{at}.{n}"}
        for at, story in enumerate(STORIES)
        for n in range(9)
    ]
    rows = [*stories, *numbered(40)]
    assert count_families(dealt(rows).examples) == 3 + 40
    parted, whole = dealt(rows), dealt(rows, family="auto")
    assert len(without_copies_of(parted.train, parted.test)) < len(parted.test)
    assert without_copies_of([*whole.train, *whole.heldout], whole.test) == whole.test
    assert count_families(load_examples(DataConfig(path=rows, family="auto"))[0]) == 3 + 40


@pytest.mark.parametrize("count", [1, 6, 160])
@pytest.mark.parametrize("make", [demo_rows, lambda count: [World().task(n) for n in range(count)]])
def test_a_shared_template_makes_no_family(make, count):
    assert count_families(load_examples(DataConfig(path=make(count), family="auto"))[0]) == count
