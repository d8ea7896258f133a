"""Which dots of a chart are named, and where."""

from optimize.views.report.cost_chart import CostChart, Dot, chart_of_jobs


def job(label, cost, score):
    heldout = {"score": score, "ci": (score - 0.05, score + 0.03)}
    return {"label": label, "cost": {"usd": cost}, "heldout": heldout, "status": "ended"}


def test_jobs_are_named_by_what_tells_them_apart_even_if_they_lost():
    chart = chart_of_jobs(
        [job("model.name=gpt-6-luna", 1, 0.96), job("model.name=gpt-5.6-luna", 2, 0.9)]
    )
    assert [dot.short_name for dot in (chart.best, *chart.labelled)] == [
        "gpt-6-luna",
        "gpt-5.6-luna",
    ]


def test_of_two_jobs_on_one_level_only_the_first_is_named():
    chart = chart_of_jobs([job("surface=system", 1, 0.96), job("surface=examples", 4, 0.96)])
    assert chart.labelled == []


def test_a_dearer_candidate_that_only_ties_is_not_named():
    tie, cheaper = Dot("c2", 2, 1.0), Dot("c3", 0.5, 0.8)
    chart = CostChart("usd", Dot("c1", 1, 1.0), (0.95, 1.0), others=[tie, cheaper])
    assert chart.labelled == [cheaper]


def test_a_label_turns_away_from_the_best_texts_interval():
    in_use = Dot("what is in use", 5.6, 0.82)
    others = [Dot("c2", 13, 0.7)]
    chart = CostChart("tokens", Dot("c1", 7.1, 0.88), (0.82, 0.92), in_use, others)
    assert chart.x(in_use.cost) < 50 and chart.is_labelled_on_the_left(in_use)
