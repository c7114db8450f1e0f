import gaexp


def test_walk_values_enters_frozendict():
    inner = frozendict(b=2)
    value = frozendict(a=[1, inner])
    assert list(gaexp.walk_values(value)) == [value, [1, inner], 1, inner, 2]


def test_transform_values_enters_frozendict_and_keeps_its_type():
    value = frozendict(a={"b": 1}, c=2)
    doubled = gaexp.transform_values(value, lambda item: item * 2 if type(item) is int else item)
    assert doubled == {"a": {"b": 2}, "c": 4}
    assert (type(doubled), type(doubled["a"])) == (frozendict, dict)
