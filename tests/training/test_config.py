from dataclasses import fields

import pytest

import augforest
from augforest.search.config import SearchConfig, SearchOptions
from augforest_graph import GIN, fit_baseline
from tests.graph.test_fit import rings
from tests.search.toy import bars, fit, linear


def test_the_typed_options_are_the_configs_and_fit_tree_documents_each():
    names = {field.name for field in fields(SearchConfig)}
    assert names == set(SearchOptions.__annotations__)
    assert [name for name in names if f" {name}: " not in augforest.fit_tree.__doc__] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(epoch=3), "'epoch'. Did you mean 'epochs'"),
        (lambda: augforest.compare(linear, [None], bars(8, 0), bars(8, 1), seed=1), "'seeds'"),
        (lambda: augforest.compare(linear, [None], bars(8, 0), bars(8, 1), budget=1), "'budget'"),
        (lambda: augforest.fit_gabo(lambda: GIN(3, 3), rings(8), train_fn=print), "'train_fn'"),
        (lambda: fit_baseline(lambda: GIN(3, 3), rings(8), n_jobs=2), "'n_jobs'"),
    ],
)
def test_an_option_that_a_function_lacks_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call()
