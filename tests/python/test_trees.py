"""Trees, their names, and their encoding."""

import enum
import struct
from collections import Counter, OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
import tensorwire as tw
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps
from support import assert_same, fails, round_trip

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
ONES = np.ones(3)


@st.composite
def views(draw):
    """Random bits in a random view: sliced, reversed, permuted, broadcast or overlapping."""
    numbers = nps.integer_dtypes() | nps.unsigned_integer_dtypes() | nps.floating_dtypes()
    strings = nps.byte_string_dtypes(max_len=5)
    dtype = draw(numbers | nps.complex_number_dtypes() | strings)
    shape = draw(nps.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=7))
    skip = draw(st.sampled_from([0, 0, 0, 1]))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    memory = random.bytes(skip + int(np.prod(shape)) * dtype.itemsize)
    array = np.ndarray(shape, dtype, memory, skip)
    array = array[(*(draw(st.slices(length)) for length in shape), ...)]
    array = array.transpose(draw(st.permutations(range(array.ndim))))
    if array.ndim and len(array) > 2 and draw(st.booleans()):
        array = np.lib.stride_tricks.sliding_window_view(array, 2, axis=0)
    return np.broadcast_to(array, (3, *array.shape)) if draw(st.booleans()) else array


text = st.text(st.characters(codec=None, exclude_categories=())) | st.sampled_from(["0", "0/0"])
plain = st.none() | st.booleans() | st.integers() | text | st.binary(max_size=100)
keys = plain | st.tuples(plain, plain) | st.floats(allow_nan=False)
trees = st.recursive(
    views() | views() | plain | st.floats() | st.complex_numbers(),
    lambda inner: st.lists(inner, max_size=4)
    | st.lists(inner, max_size=4).map(tuple)
    | st.dictionaries(keys, inner, max_size=4)
    | st.dictionaries(text, inner, max_size=4).map(OrderedDict),
    max_leaves=10,
)


@seeded
@given(trees, st.sampled_from(["wire", "protobuf"]), st.booleans())
def test_random_trees_of_random_views_round_trip(tree, format, checksum):
    blob = tw.dumps(tree, format=format, checksum=checksum)
    assert_same(tw.loads(blob, format=format), tree)
    frames = tw.dump_frames(tree, format=format, checksum=checksum)
    assert b"".join(frames) == blob
    assert_same(tw.loads(frames, format=format), tree)


@pytest.mark.parametrize(
    "tree",
    [
        None,
        {},
        OrderedDict(),
        [[], (), {}],
        ONES,
        {"0": ONES},
        [2**63 - 1, 2**63, -(2**63), -(2**63) - 1, -(7**20000)],
        [-0.0, float("inf"), struct.unpack("d", b"\1\2\3\4\5\6\xf7\xff")[0], 1 - 2j],
        ["", "é\0\U0001f600", "\udcff\ud800", b"", bytes(range(256)), bytearray(b"ab")],
        {1: ONES, "1": ONES + 1, (1, "a"): ONES + 2, None: ONES + 3, b"k" * 100: ONES + 4},
        {"a/b": ONES, "a": {"b": ONES + 1}, "a/b#1": ONES + 2},
        {"\udcff": ONES, "\\udcff": ONES + 1},
        [np.float32(1.5), np.float64(2), np.bool_(True), np.str_("a\0"), np.bytes_(b"\0b\0")],
        {"milestones": Counter({30: 1, 80: 2})},
    ],
    ids=lambda tree: type(tree).__name__,
)
def test_a_tree_comes_back_as_it_left(tree):
    assert_same(round_trip(tree), tree)


@pytest.mark.parametrize("tree", [OrderedDict(b=ONES, a=ONES), OrderedDict(b=ONES, step=1)])
def test_an_ordered_dict_keeps_its_order_and_module_versions(tree):
    tree.move_to_end("b")
    tree._metadata = OrderedDict({"": {"version": 2}})
    back = round_trip(tree)
    assert_same(back, tree)
    assert_same(back._metadata, tree._metadata)


def test_tensors_are_named_by_their_paths(tmp_path):
    tw.save(tmp_path / "t.tw", {"model": {"fc.weight": ONES}, "state": {0: [1, ONES]}, "0": ONES})
    assert list(tw.open(tmp_path / "t.tw")) == ["model/fc.weight", "state/0/1", "0"]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (object(), "object is not"),
        ({1}, "set is not"),
        (defaultdict(list), "make it a plain dict"),
        (namedtuple("Point", "x")(1), "make it a plain tuple"),
        (enum.IntEnum("Color", "RED").RED, "make it a plain int"),
        (np.array([{}]), "element 0 is dict"),
        (np.zeros(1, "M8[s]"), "datetime64"),
        (np.zeros(1, "i4,f4"), "dict of fields"),
        (np.zeros(1, np.longdouble), "float128"),
        (np.ma.masked_array([1], [True]), "MaskedArray"),
    ],
)
def test_anything_else_is_refused_with_its_path(value, reason):
    with fails("unsupported", rf"^tree\['a'\]\[1\]\[7\]: .*{reason}"):
        tw.dumps({"a": [0, {7: value}]})


def test_a_numpy_scalar_is_no_key():
    with fails("unsupported", "cannot be a key"):
        tw.dumps({np.int64(1): 2})
    with fails("unsupported", "a value in a Counter"):
        tw.dumps(Counter(a=np.int64(3)))


def test_nesting_is_limited_both_ways():
    loop = []
    loop.append(loop)
    with fails("limit_exceeded", "contains itself"):
        tw.dumps(loop)
    deep = []
    for _ in range(255):
        deep = [deep]
    assert round_trip(deep) == deep
    with fails("limit_exceeded"):
        tw.dumps([deep])
    with fails("limit_exceeded", "max_nesting of 10"):
        round_trip(deep, limits=tw.Limits(max_nesting=10))


def with_tree(text, **tensors):
    """A message with this text as its tree, as another program might write it."""
    message = tw.Message(tensors, metadata={"tensorwire.TREE": text})
    return tw.dumps(message, format="protobuf").replace(b"tensorwire.TREE", b"tensorwire.tree")


def test_the_encoding_is_the_specified_one():
    tree = {"step": 42, "lr": 0.5, "state": {0: (ONES, None)}, "raw": b"\xff", "on": True}
    text = "1{s4:stepi42;s2:lrd3fe0000000000000s5:state{i0;(Ts9:state/0/0n..s3:rawb1:ffs2:ony."
    blob = tw.dumps(tree, format="protobuf")
    assert blob == with_tree(text, **{"state/0/0": ONES})


@pytest.mark.parametrize(
    "text",
    [
        *["", "1", "1nn", "1?", "1[", "1.", "1i;", "1i1", "1i9223372036854775808;", "1Ixyz;"],
        *["1d00", "1s5:ab", "1s-1:", "1b1:zz", "1b99999999999999:", "1u1:ff", "1{n.", "1{[.n."],
        *["1{nnnn.", "1{Ts1:an.", "1[Ts1:aTs1:a.", "1Bs1:a", "1xs9:bytearrayi99999999999;", "1n"],
    ],
)
def test_a_malformed_tree_is_an_error(text):
    with fails("bad_data"):
        tw.loads(with_tree(text, a=ONES), format="protobuf")


@pytest.mark.parametrize("text", ["2n", "1xs9:os.systems2:id"])
def test_a_tree_from_a_later_release_is_refused(text):
    with fails("unsupported", "this release"):
        tw.loads(with_tree(text), format="protobuf")


@seeded
@given(st.lists(st.sampled_from([*"nyfiId;sub:BTx[({<.019-", "s1:a", "i1;"])).map("".join))
def test_any_text_gives_a_tree_or_an_error(text):
    try:
        tree = tw.loads(with_tree("1" + text), format="protobuf")
    except tw.Error as error:
        assert error.code in ("bad_data", "unsupported")
    else:
        assert_same(round_trip(tree), tree)


def test_keys_with_one_hash_are_limited():
    assert len(round_trip(dict.fromkeys([*range(1000), *((i,) for i in range(1000))]))) == 2000
    with fails("limit_exceeded", "one hash"):
        round_trip(dict.fromkeys(i * (2**61 - 1) for i in range(1000)))


@pytest.mark.parametrize(
    "value", [bytes(10_000), np.array([bytes(10_000)], object)], ids=["B", "T"]
)
def test_copies_of_one_shared_part_count_against_the_budget(value):
    shared = value if isinstance(value, bytes) else tw.Tensor(value)
    blob = tw.dumps([shared] * 100)
    assert len(blob) < 30_000
    assert len(tw.loads(blob, framework="numpy")) == 100
    with fails("limit_exceeded", "max_allocation"):
        tw.loads(blob, framework="numpy", limits=tw.Limits(max_allocation=100_000))


def test_only_prunes_the_tree():
    tree = {"model": {"w": ONES, "b[0]": ONES}, "moments": [ONES, ONES + 1], "step": 3}
    assert_same(round_trip(tree, only="model"), {**tree, "moments": [None, None]})
    assert_same(
        round_trip(tree, only=["model/b[0]", "*/1"]),
        {"model": {"b[0]": ONES}, "moments": [None, ONES + 1], "step": 3},
    )
    assert round_trip({"w": ONES}, only=[]) == {}
    with fails("not_found", "no tensor matches 'mode'"):
        round_trip(tree, only=["moments", "mode"])


def test_a_message_carries_a_payload_and_metadata():
    sent = tw.Message([ONES, 1], b"\0payload", {"author": "é", "raw": "\udcff"})
    back = round_trip(sent, as_message=True)
    assert_same(vars(back), vars(sent))
    assert_same(round_trip(sent), sent.tensors)
    with fails("invalid_argument", "reserved"):
        tw.dumps(tw.Message(metadata={"tensorwire.tree": "1n"}))
    with fails("invalid_argument", "the metadata: a str is needed, not int"):
        tw.dumps(tw.Message(metadata={"epoch": 1}))
    with fails("invalid_argument", "the payload: a bytes-like object"):
        tw.dumps(tw.Message(payload="text"))


def test_clashing_paths_fill_their_own_targets_in_any_order():
    sent = {"a/0": ONES, "a": [ONES + 1]}
    into = {"a": [np.zeros(3)], "a/0": np.zeros(3)}
    round_trip(sent, into=into)
    assert_same([into["a/0"], into["a"]], [ONES, [ONES + 1]])

    newer = {"a/0": ONES + 2, "a": [ONES + 3]}
    tw.loads(tw.dumps(newer, base=sent), base=into, into=into)
    assert_same([into["a/0"], into["a"]], [ONES + 2, [ONES + 3]])

    with fails("not_found", "a/0"):
        round_trip(sent, into={"a": [np.zeros(3)]})
    with fails("invalid_argument", "also that of another tensor"):
        tw.dumps({float("nan"): ONES, float("nan"): ONES + 1})


def test_only_selects_a_target_by_its_name_after_a_clash():
    into = {"a": [np.zeros(3)], "a/0": np.zeros(3)}
    round_trip({"a/0": ONES, "a": [ONES]}, into=into, only="a/0#['a'][0]")
    assert_same(into, {"a": [ONES], "a/0": np.zeros(3)})


def test_extra_state_is_refused_where_only_selects_any_of_it():
    sent = {"m": {"w": ONES, "_extra_state": {"x": ONES, "n": 1}}}
    into = {"m": {"w": np.zeros(3), "_extra_state": {"x": np.zeros(3), "n": 0}}}
    for only in ("m", "m/_extra_state", "m/_extra_state/x", "*x"):
        with fails("unsupported", r"^into\['m'\]\['_extra_state'\].*load_state_dict"):
            round_trip(sent, into=into, only=only)
    round_trip(sent, into=into, only="m/w")
    assert_same(into["m"], {"w": ONES, "_extra_state": {"x": np.zeros(3), "n": 0}})


@pytest.mark.parametrize("state", [0, {"x": ONES}, ONES], ids=["int", "dict", "tensor"])
def test_extra_state_of_none_is_refused_only_if_the_input_has_one(state):
    into = [{"w": np.zeros(3), "fc._extra_state": None}]
    with fails("unsupported", r"^into\[0\]\['fc._extra_state'\].*load_state_dict"):
        round_trip([{"w": ONES, "fc._extra_state": state}], into=into)
    assert not into[0]["w"].any()
    for step, (rest, only) in enumerate(
        [({"fc._extra_state": None}, None), ({}, None), ({"fc._extra_state": state}, "0/w")]
    ):
        round_trip([{"w": ONES + step, **rest}], into=into, only=only)
        assert_same(into[0]["w"], ONES + step)


@pytest.mark.parametrize("into", [{"a": [0, 0, 0]}, {"a": bytearray(24)}, {}])
def test_an_into_without_tensors_is_refused(into):
    with fails("invalid_argument", "into holds no array"):
        round_trip({"a": ONES}, into=into)


def test_a_flag_takes_what_equals_a_bool_and_names_anything_else():
    zeros = np.zeros(100_000)
    for flag in (1, 0, np.True_):
        options = {"compress": bool(flag), "checksum": bool(flag)}
        assert tw.dumps(zeros, compress=flag, checksum=flag) == tw.dumps(zeros, **options)
        assert round_trip(zeros, copy=flag).flags.writeable == bool(flag)
    for flag in (3, "zstd", None, ONES):
        with fails("invalid_argument", "compress must be True or False"):
            tw.dumps(zeros, compress=flag)
        with fails("invalid_argument", "compress must be True or False"):
            tw.Group.join("tcp://127.0.0.1:0", 0, 1, compress=flag)
    with fails("invalid_argument", "insecure must be True or False"):
        tw.Listener("tcp://127.0.0.1:0", insecure="no")


def test_a_limit_is_any_whole_number():
    assert tw.Limits(max_allocation=1e9).max_allocation == 10**9
    assert tw.Limits(max_tensors=np.int32(5)).max_tensors == 5
    for limit in (-1, 0.5, 2**64, float("inf"), float("nan"), "1", None):
        with fails("invalid_argument", "max_allocation must be a whole number"):
            tw.Limits(max_allocation=limit)
