import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directives.errors import InputError
from evaluators.measure.judging.grades import read_grade
from evaluators.scoring.answers import NORMALIZERS, extract_code, extract_json, normalize

seeded = settings(derandomize=True, deadline=None, max_examples=60)

TEXT = [
    ("  New\n York. ", "new york"),
    ('**"Paris".**', "paris"),
    ("“Paris”", "paris"),
    ("`Paris`", "paris"),
    ("Here it is:\n```text\nParis\n```", "paris"),
    ("<think>Lyon?</think>Paris", "paris"),
    ("Lyon is big.\n**Final answer:** Paris\nI hope that helps.", "paris"),
    ("**Final Answer: Paris**", "paris"),
    ("## Answer\n\nParis\n\nIt is the capital.", "paris"),
    ("The answer is Paris.", "paris"),
    ("<answer>Paris</answer>", "paris"),
    (r"So $\boxed{\text{Paris}}$. I hope the answer is right.", "paris"),
    ("Answer: Lyon\nNo, wait.\nFinal answer: Paris", "paris"),
    ("The answer is Oslo, because it is the capital.", "oslo"),
    ("Answer: Oslo (the capital of Norway)", "oslo"),
    ("The answer is **Oslo**, the capital.", "oslo"),
    ("The answer is St. Louis. It lies on the river.", "st. louis"),
    ("The answer is John F. Kennedy Airport", "john f. kennedy airport"),
    ("The answer is Oslo. Or maybe it is Bergen.", "oslo. or maybe it is bergen"),
    ("Answer: Paris, Texas", "paris, texas"),
    ('Sure:\n```json\n{"reasoning": "The answer is not Bergen", "city": "Oslo"}\n```', "oslo"),
    ('{"result": {"final_answer": "Oslo"}, "sources": 2}', "oslo"),
    ('Call f({"answer": "Oslo"}) to see', 'call f({"answer": "oslo"}) to see'),
    ("The answer is Oslo, the capital of Norway.", "oslo"),
    ("The answer is Oslo; it is the capital.", "oslo"),
    ('Sure! {"answer": "Oslo"}', "oslo"),
    ("27.0", "27"),
    ("007", "007"),
    ("1.10", "1.10"),
    ("C++", "c++"),
    ("2**3 + 2**4", "2**3 + 2**4"),
    ('"a" or "b"', '"a" or "b"'),
    ("*", "*"),
    ("<think>Paris", None),
    (" \n", None),
]
NUMERIC = [
    *[
        (reply, "18")
        for reply in ("18", "18.0", "$18.00", "018", "**18**.", "18%", "36/2", "1.8e1", "Eighteen.")
    ],
    ("9 * 2 = <<9*2=18>>18\n#### 18", "18"),
    ("She sells 9 eggs, so she makes **$18** in 1 day.", "18"),
    ("She makes $18 (9 eggs at $2).", "18"),
    ("18\n\nShe sells 9 eggs at $2.", "18"),
    ("The answer is 18 dollars for 9 eggs.", "18"),
    ("The answer is 18 because 20 - 2 = 18 and 3 > 1.", "18"),
    ("Final answer: 9 * 2 = 18", "18"),
    ("Answer: let me see.\n9 eggs at $2 make 18", "18"),
    (r"\boxed{\$18}, after 3 steps", "18"),
    ("The area is 18 m^2", "18"),
    ("18 cm²", "18"),
    ("pages 10-18", None),
    ("- 18", "18"),
    ("\u22125", "-5"),
    ("-$5", "-5"),
    ("$-5", "-5"),
    ("-0.0", "0"),
    (".5", "0.5"),
    ("1,234,567.50", "1234567.5"),
    ("1 234 567", "1234567"),
    (r"\boxed{1{,}234}", "1234"),
    ("1,00,000", "100000"),
    ("1.234,5 €", "1234.5"),
    ("0,125", "0.125"),
    ("\uff11\uff12\uff0e\uff15", "12.5"),
    ("1.8 billion", "1800000000"),
    (r"1.2 \times 10^{-3}", "0.0012"),
    ("2/6", "1/3"),
    (r"-\frac{3}{4}", "-0.75"),
    ("1 1/2", "1.5"),
    ("1½", "1.5"),
    ("12345678901234567891", "12345678901234567891"),
    ("1e999999999999", "1e999999999999"),
    ("1e" + "9" * 50, None),
    ("1/0", None),
    ("1.2.3", None),
    ("2^10", None),
    (r"\boxed{\sqrt{2}}", None),
    ("3:30", None),
    ("2024-01-05", None),
    ("Answer: 5 or 6", None),
    ("It is 5 or 6.", None),
    ("Answer: 1/2 or 0.5", "0.5"),
    ("3 + 4 = 7\nFinal answer: unknown", None),
    ("No one knows.", None),
    ("Answer: 2x + 5", None),
    ('{"probability": 0.3, "reason": "3 of 10"}', "0.3"),
    ('{"steps": ["2 + 3 = 5"], "total": 14, "confidence": 0.9}', "14"),
    ("At first the correct answer is 5. The answer is 6.", "6"),
    (r"\boxed{18 \text{ cm}^2}", "18"),
    *[
        (rf"\boxed{{{boxed}}}", None)
        for boxed in ("5x", "-1 + 9i", "(3, 12)", "101_2", "2, 3", "x - 5")
    ],
]
CHOICE = [
    *[
        (reply, "B")
        for reply in ("B", "b", "(B)", "**B.**", "Option b", r"\boxed{\text{B}}", "B) A cat")
    ],
    ("I think the answer is B.", "B"),
    ("The best choice here is B", "B"),
    ("Answer: B because A is too small", "B"),
    ("The answer is (b) Paris", "B"),
    ("Not A, but B.", "B"),
    ("A and C fail, so B is correct.", "B"),
    ("A) Lyon\nB) Paris\nI would choose B.", "B"),
    ("A. Lyon is wrong.\nB. Paris fits.\n\nB", "B"),
    ("A is correct.", "A"),
    ("I pick A here.", "A"),
    ("Answer: I", "I"),
    ("A cat sat there.", None),
    ("I don't know, and I'm sorry.", None),
    ("The answer is a mystery.", None),
    ("Answer: A or B", None),
    ("Answer: A, B or C", None),
    ("The answer is (C) Either (A) or (B).", "C"),
    *[(reply, "A,C") for reply in ("answer: a, c", "Answer: ['A', 'C']", "Answer: Both A and C")],
    ("The answer is (A) Lyon or (B) Paris.", None),
    ("Answer: A is wrong, so B it is.", None),
    ("Answer: B, A is too small", "B"),
    *[
        (reply, "A,C")
        for reply in ("A, C", "AC", "Answer: C and A.", "The correct options are (A) and (C).")
    ],
    ("Answer:\nA. Lyon\nC. Nice", "A,C"),
    ("The answer is (B).\n\n**Final Answer:** $\\boxed{40}$", "B"),
    (r"So $\boxed{\textbf{(C)}\ 12}$", "C"),
    (r"\boxed{E = mc^2}", None),
    ("Answer: A\nWait, the answer is B.", "B"),
    ("Answer: B\nWere it cold, the answer would be A.", "B"),
    ('{"why": "A is too small", "choice": "B"}', "B"),
    ('{"answer": ["A", "C"]}', "A,C"),
]
JSON = [
    ('{"b": 2.0, "a": [true, null]}', '{"a":[true,null],"b":2}'),
    ('Sure:\n```json\n{"a": "2"}\n```\nDone {ok}.', '{"a":"2"}'),
    ('It is {"a": "}"}, see [1].', '{"a":"}"}'),
    ('{"a": 1} is wrong; I mean {"a": 2}', '{"a":2}'),
    ('{"a": "\\u00e9", "b": "\\ud83d"}', '{"a":"é","b":"\\ud83d"}'),
    ("[12345678901234567891.0, 1e2]", "[12345678901234567891,100]"),
    ("Answer: true", "true"),
    ("null", "null"),
    ('{"a": {"b": 1}, "c": ', None),
    ("Paris", None),
]
LABELS = ("spam", "not_spam", "Billing", "billing dispute", "C", "C++")
LABEL = [
    ("**BILLING**.", "Billing"),
    ("Not spam", "not_spam"),
    ("This is a billing dispute.", "billing dispute"),
    ("It is not billing, it is spam.", "spam"),
    ("It mentions billing.\nCategory: spam", "spam"),
    ("It mentions billing, but the answer is spam.", "spam"),
    ("spam\n\nIt only pretends to be about billing.", "spam"),
    ("It is C++.", "C++"),
    ("It is written in C++.", None),
    ("Either spam or billing.", None),
    ("Candidates:\nspam\nbilling\nI cannot tell which it is.", None),
    ("spam\nbilling", None),
    ("A spammer wrote it.", None),
    ("Spam. It only pretends to be about billing.", "spam"),
    ("Spam, or billing.", None),
    ("The category is spam. It only pretends to be about billing.", "spam"),
    ("Spam. It looks so. Wait, it is about billing.", None),
    ("Spam, billing or C?", None),
    ('{"reason": "It pretends to be billing", "kind": "spam", "urgent": false}', "spam"),
]
MATH = [
    (r"So $\boxed{\dfrac{2}{7}}$.", "2/7"),
    (r"\boxed{\left( 2, -5 \right)}", "(2,-5)"),
    (r"The roots are $\boxed{1}$ and $\boxed{2}$.", "1,2"),
    (r"First $\boxed{1}$. That is wrong, so \boxed{2}", "2"),
    (r"The answer is $2\sqrt{3}$. It follows from the law of cosines.", r"2\sqrt{3}"),
    (r"Adding up gives $x^2 + 1$.", "x^2+1"),
    ("With $x = 2$ she has 18 eggs.", "18"),
    ("5 and 7", "5,7"),
    (" ", None),
]
TABLES = {
    "text": TEXT,
    "numeric": NUMERIC,
    "choice": CHOICE,
    "json": JSON,
    "label": LABEL,
    "math": MATH,
}


@pytest.mark.parametrize(
    ("kind", "reply", "answer"), [(kind, *case) for kind in NORMALIZERS for case in TABLES[kind]]
)
def test_answers_as_models_write_them(kind, reply, answer):
    assert normalize(kind, reply, LABELS) == answer


@pytest.mark.parametrize(
    "line", (Path(__file__).parents[3] / "fixtures/readings.jsonl").read_bytes().splitlines()
)
def test_a_hedge_a_bound_or_an_aside_is_not_taken_for_the_answer(line):
    case = json.loads(line)
    kind, reply, labels = case["kind"], case["reply"], case.get("labels", ())
    read = read_grade(reply) if kind == "grade" else normalize(kind, reply, labels)
    assert read == case["read"] or (read is None and case.get("unread_ok"))


def test_an_unknown_normalizer_is_named():
    with pytest.raises(InputError, match='Did you mean "numeric"'):
        normalize("numerik", "1")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        ("No idea.", "no JSON"),
        ('{"a": [1, 2]', "ends before"),
        ("{'a': 1}", "line 1, column 2.*double quotes"),
        ('{"a": NaN}', "cannot hold"),
        ('{"a": 1, "a": 2}', '"a" twice'),
        ("[" * 500 + "]" * 500, "nested"),
    ],
)
def test_bad_json_gets_a_reason(reply, reason):
    with pytest.raises(ValueError, match=reason):
        extract_json(reply)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("\n    return 1\n", "    return 1"),
        ("    return 1\n```", "    return 1"),
        ("Here: ```python\r\nx = 1\r\n```", "x = 1"),
        ("```python\nx = 1```\nDone.", "x = 1"),
        ("```python\nx = 1", "x = 1"),
        ("1. Write:\n   ```py\n   if x:\n       y()\n   ```", "if x:\n    y()"),
        (
            "```python\ndef f(): 1\n```\nNo:\n```python\ndef f(): 2\n```\n```python\n"
            "print(f(), f())\n```",
            "def f(): 2",
        ),
        ("```bash\npip install something\n```\n```\ncube(1);\n```", "cube(1);"),
        ("````python\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("```\nimport re\nimport os\n```\n```\ndef f(): re\n```", "import re\n\ndef f(): re"),
        ("```\ndef f(): g()\nprint(f())\n```\n```\ndef g(): 1\n```", "def f(): g()\n\ndef g(): 1"),
        ("```\ndef f(): 1\n```\n```\nfrom mine import f\nclass TestF: x = f()\n```", "def f(): 1"),
        (
            "```\ndef g(): 1\n```\n```\ndef test_odd(n): g()\n```",
            "def g(): 1\n\ndef test_odd(n): g()",
        ),
        ("<think>```\ndraft\n```</think>\n`x = 1`", "x = 1"),
    ],
)
def test_code_keeps_its_indentation(reply, code):
    assert extract_code(reply) == code


@seeded
@given(
    st.integers(-(10**22), 10**22),
    st.integers(0, 4),
    st.sampled_from(["{}", "Answer: **{}**.", r"\boxed{{{}}}"]),
)
def test_spellings_of_a_number_agree_and_are_exact(digits, places, frame):
    number = Decimal(digits).scaleb(-places)
    spellings = [f"{number:f}", f"{number:,f}", f"{number:e}", f"{digits}/{10**places}"]
    (answer,) = {normalize("numeric", frame.format(spelling)) for spelling in spellings}
    assert Decimal(answer) == number


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(json_values)
def test_json_survives_layout_and_fences(value):
    fenced = f"Here:\n```json\n{json.dumps(value, indent=2, sort_keys=True)}\n```"
    assert extract_json(fenced) == value
    assert normalize("json", fenced) == normalize("json", json.dumps(value)) is not None


PIECES = [
    *'{}[]()"*`$\\\n -.,/:^e0 1A',
    "```",
    "Answer:",
    r"\boxed{",
    r"\frac",
    "<think>",
    "</think>",
    "spam",
    "½",
]


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_reply_gives_an_answer_or_none(reply):
    assert all(normalize(kind, reply, LABELS) != "" for kind in NORMALIZERS)
