import pandas as pd

from kgml.kg.ids import local_names
from kgml.kg.terms import local_name


def test_local_names_by_columns_are_those_taken_one_by_one():
    ids = [
        "a/b",
        "50%25",
        "http://x.org/a/b/",
        "http://x.org/a#c%20d",
        "urn:x:y",
        "urn:x:site/1.5,2",
        "age:16",
    ]
    assert local_names(pd.Index(ids)).tolist() == [local_name(term) for term in ids]
    assert local_names(pd.Index(ids[:1])).tolist() == ids[:1]
