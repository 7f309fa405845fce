"""torch tensors, models and optimizers."""

import asyncio
import copy
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorwire as tw
from support import fails, round_trip, run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|experimental|deprecated|Sparse invariant)")

QUANTIZED = [torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4]
DTYPES = {each for each in vars(torch).values() if isinstance(each, torch.dtype)} - set(QUANTIZED)


def bits(tensor):
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.view(integers.get(tensor.element_size(), tensor.dtype)).numpy().tobytes()


@pytest.mark.parametrize("dtype", sorted(DTYPES, key=str), ids=str)
def test_every_dtype_in_every_layout(dtype):
    memory = torch.arange(256, dtype=torch.uint8) % (2 if dtype is torch.bool else 255)
    matrix = memory.view(dtype).reshape(4, -1)
    tree = [matrix, matrix.T, matrix[1::2, 1:], matrix[0].expand(3, -1), matrix[0, 0], matrix[:0]]
    for back, sent in zip(round_trip(tree), tree, strict=True):
        assert (type(back), back.dtype, back.shape) == (torch.Tensor, dtype, sent.shape)
        assert bits(back) == bits(sent)


def test_a_batch_of_one_stays_channels_last():
    sent = torch.randn(1, 3, 4, 5).to(memory_format=torch.channels_last)
    result = torch.nn.Conv2d(3, 2, 1)(round_trip(sent))
    assert result.is_contiguous(memory_format=torch.channels_last)


def test_lazy_signs_are_resolved():
    conjugate = torch.tensor([1 + 2j]).conj()
    back = round_trip([conjugate, conjugate.imag])
    assert [each.tolist() for each in back] == [[1 - 2j], [-2.0]]


def test_a_lazy_target_is_filled_through_torch():
    target = torch.zeros(1, dtype=torch.complex64).conj()
    assert round_trip(torch.tensor([1 + 2j]), into=target) is target
    assert target.tolist() == [1 + 2j]
    with fails("invalid_argument", "does not fit"):
        round_trip(torch.tensor([1.0]), into=target)


def test_read_only_bytes_stay_unchanged_and_ties_stay_tied():
    weights = torch.arange(4.0)
    blob = tw.dumps({"a": weights, "b": weights.view(2, 2).T})
    before = bytearray(blob)
    back = tw.loads(blob)
    back["a"] += 1
    assert blob == before
    assert back["b"].tolist() == [[1, 3], [2, 4]]


def test_only_a_clone_can_grow():
    back = round_trip(torch.ones(2))
    assert not back.untyped_storage().resizable()
    assert back.clone().resize_(4)[:2].tolist() == [1, 1]


def test_parameters_and_gradients():
    tied = torch.nn.Parameter(torch.ones(2))
    tree = [tied, tied, torch.nn.Parameter(torch.ones(2), False), tied * 2, tied.detach()]
    back = round_trip(tree)
    assert [(type(t), t.requires_grad) for t in back] == [(type(t), t.requires_grad) for t in tree]
    assert back[0] is back[1]
    (back[0] * back[3]).sum().backward()
    assert (back[1].grad.tolist(), back[3].grad.tolist()) == ([2, 2], [1, 1])


def test_sparse_coo_keeps_order_duplicates_and_flag():
    loose = torch.sparse_coo_tensor([[2, 0, 2]], torch.arange(6.0).view(3, 2), (4, 2))
    empty = torch.sparse_coo_tensor(torch.empty(1, 0), torch.empty(0, 2), (3, 2))
    huge = torch.sparse_coo_tensor([[2**32]], [1.0], (2**33,), requires_grad=True)
    for sent in (loose, loose.coalesce(), empty, huge):
        back = round_trip(sent)
        assert (back.shape, back.is_coalesced()) == (sent.shape, sent.is_coalesced())
        assert back.requires_grad == sent.requires_grad
        assert torch.equal(back._indices(), sent._indices())
        assert torch.equal(back._values(), sent._values())


@pytest.mark.parametrize("dense", [torch.eye(3), torch.ones(2, 3, 4).bfloat16(), torch.zeros(2, 2)])
def test_sparse_csr(dense):
    back = round_trip(dense.to_sparse_csr())
    assert back.layout is torch.sparse_csr and torch.equal(back.to_dense(), dense)


def test_unsorted_csr_columns_are_refused_with_a_remedy():
    with fails("unsupported", "sum_duplicates"):
        round_trip(tw.SparseCsr([0, 2], [2, 0], [1.0, 2.0], (1, 3)), framework="torch")


@pytest.mark.parametrize("dtype", QUANTIZED, ids=str)
def test_quantized(dtype):
    values = torch.arange(15.0).reshape(3, 5) / 4
    packed = dtype in QUANTIZED[3:]
    zeros = torch.tensor([0.0, 1, 2] if packed else [0, 1, 2])
    for sent in (
        torch.quantize_per_tensor(values, 0.7, 1, dtype),
        torch.quantize_per_channel(values, torch.tensor([0.3, 0.6, 0.9]), zeros, 0, dtype),
    ):
        back = round_trip(sent)
        assert (back.dtype, back.qscheme()) == (dtype, sent.qscheme())
        assert torch.equal(back.dequantize(), sent.dequantize())


def test_frameworks_can_be_chosen():
    array = np.arange(6.0).reshape(2, 3)[::-1]
    tree = {
        "a": array,
        "coo": tw.SparseCoo(np.array([[1]], np.int32), np.ones(1), (2,)),
        "rows": tw.SelectedRows([1], np.ones((1, 2)), 3),
        "text": np.array(["a"]),
    }
    back = round_trip(tree, framework="torch")
    assert torch.equal(back["a"], torch.tensor(array.copy()))
    assert back["coo"].to_dense().tolist() == [0, 1]
    assert back["text"].tolist() == ["a"]
    assert isinstance(round_trip(back["rows"]).values, torch.Tensor)
    again = round_trip({**back, "half": torch.ones(1).bfloat16()}, framework="numpy")
    assert type(again["a"]) is type(again["coo"].values) is type(again["rows"].values) is np.ndarray
    assert again["half"].dtype.name == "bfloat16"


def test_tensors_on_a_device_go_through_torch_and_stay_tied(monkeypatch, tmp_path):
    # Every tensor stands in for one on a GPU.
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    weights = torch.arange(24.0).reshape(2, 3, 4)
    state = {"a": weights, "b": weights.permute(2, 0, 1), "c": weights[:, 1], "d": weights[0, 0, 1]}
    tw.save(tmp_path / "t.tw", state)
    assert tw.open(tmp_path / "t.tw").tensors["b"].shares_with == "a"
    targets = {name: torch.zeros(tensor.shape) for name, tensor in state.items()}
    tw.load(tmp_path / "t.tw", into=targets)
    assert all(torch.equal(targets[name], state[name]) for name in state)


def test_tied_targets_on_a_device_refuse_values_that_differ(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    tied = torch.zeros(3)
    targets = {"a": tied, "b": tied.detach()}
    with fails("invalid_argument", "'b'.*shares memory"):
        round_trip({"a": torch.ones(3), "b": -torch.ones(3)}, into=targets)
    assert tied.tolist() == [0, 0, 0]
    round_trip({"a": torch.ones(3), "b": torch.ones(3)}, into=targets)
    assert tied.tolist() == [1, 1, 1]


def test_misaligned_tensors_stay_tied_and_can_be_filled():
    weights = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1)
    round_trip(torch.arange(4.0), into=weights)
    back = round_trip([weights, weights.view(2, 2)])
    assert back[0].tolist() == [0, 1, 2, 3] and back[0].data_ptr() == back[1].data_ptr()


def test_what_has_no_plain_values_is_refused():
    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    with fails("invalid_argument", "outside its storage"):
        tw.dumps(freed)
    for value, reason in [
        (torch.empty(1, device="meta"), "meta"),
        (torch.eye(2).to_sparse_csc(), "csc"),
        (torch.ones(1).as_subclass(type("Fancy", (torch.Tensor,), {})), "Fancy"),
        (torch.nn.Linear(1, 1), "Linear"),
    ]:
        with fails("unsupported", rf"tree\['x'\].*{reason}"):
            tw.dumps({"x": value})


def make_model(seed):
    torch.manual_seed(seed)
    nn = torch.nn
    model = nn.Sequential(nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9))
    model[2].weight = model[0].weight
    return model


def train(model, optimizer):
    optimizer.zero_grad()
    model(torch.arange(9)).square().sum().backward()
    optimizer.step()


def test_training_resumes_exactly_from_a_checkpoint(tmp_path):
    models = [make_model(0), make_model(1)]
    optimizers = [torch.optim.Adam(model.parameters()) for model in models]
    train(models[0], optimizers[0])
    others = [torch.__version__, torch.Size([2]), torch.bfloat16, torch.device("cuda:1")]
    state = models[0].state_dict()
    tree = {"model": state, "optimizer": optimizers[0].state_dict(), "others": others}
    tw.save(tmp_path / "checkpoint.tw", tree)

    back = tw.load(tmp_path / "checkpoint.tw", into={"model": models[1].state_dict()})
    assert back["model"]._metadata == state._metadata
    assert [(type(x), x) for x in back["others"]] == [(type(x), x) for x in others]
    optimizers[1].load_state_dict(back["optimizer"])
    for model, optimizer in zip(models, optimizers, strict=True):
        train(model, optimizer)
    assert torch.equal(*(model(torch.arange(9)) for model in models))


def test_a_quantized_model_keeps_its_outputs():
    quantize = torch.ao.quantization.quantize_dynamic
    models = [quantize(torch.nn.Sequential(torch.nn.Linear(4, 3))) for _ in range(2)]
    models[1].load_state_dict(round_trip(models[0].state_dict()))
    inputs = torch.randn(2, 4)
    assert torch.equal(models[1](inputs), models[0](inputs))


class Counting(torch.nn.Module):
    count = 0

    def get_extra_state(self):
        return torch.tensor(self.count)

    def set_extra_state(self, state):
        self.count = state.item()


def with_buffer(tensor):
    module = torch.nn.Module()
    module.register_buffer("buffer", tensor)
    return module


def packed(dtype):
    layers = torch.nn.Sequential(torch.nn.Linear(4, 3))
    return torch.ao.quantization.quantize_dynamic(layers, dtype=dtype)


with_copies = pytest.mark.parametrize(
    "make",
    [
        Counting,
        lambda: packed(torch.qint8),
        lambda: packed(torch.float16),
        lambda: with_buffer(torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)),
    ],
    ids=["extra state", "packed qint8", "packed float16", "quantized buffer"],
)


@with_copies
def test_copies_in_a_state_dict_are_refused_as_targets(make):
    sent, live = (torch.nn.Sequential(with_buffer(torch.full([2], n)), make()) for n in (1, 0))
    with fails("unsupported", r"^into\['1\..*load_state_dict"):
        round_trip(sent.state_dict(), into=live.state_dict())
    assert live[0].buffer.tolist() == [0, 0]


@with_copies
def test_copies_in_a_state_dict_are_refused_only_if_selected(make):
    sent, live = (torch.nn.Sequential(with_buffer(torch.full([2], n)), make()) for n in (1, 0))
    with fails("unsupported", r"^into\['1\..*load_state_dict"):
        round_trip(sent.state_dict(), into=live.state_dict(), only=["0.buffer", "1.*"])
    round_trip(sent.state_dict(), into=live.state_dict(), only="0.buffer")
    assert live[0].buffer.tolist() == [1, 1]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("inference", [False, True])
def test_a_sparse_buffer_is_filled_through_a_state_dict(layout, inference):
    newer = 2 * torch.eye(3)
    with torch.inference_mode(inference):
        model = with_buffer(torch.eye(3).to_sparse(layout=layout))
    round_trip({"buffer": newer.to_sparse(layout=layout)}, into=model.state_dict())
    with torch.inference_mode(inference):
        assert torch.equal(model.buffer.to_dense(), newer)


def coo(*indices):
    return torch.sparse_coo_tensor([indices], torch.ones(len(indices)), (3,))


@pytest.mark.parametrize("patching", [False, True])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: (torch.ones(3, 3).to_sparse_csr(), torch.eye(3).to_sparse_csr()), "indices"),
        (lambda: (torch.eye(3).flip(0).to_sparse_csr(), torch.eye(3).to_sparse_csr()), "indices"),
        (lambda: (coo(0, 1, 2), coo(0, 1)), "indices.*load_state_dict"),
        (lambda: (coo(1, 0), coo(0, 1).coalesce()), "indices"),
        (lambda: (torch.ones(3), coo(0, 1)), "does not fit"),
    ],
)
def test_a_sparse_target_that_does_not_fit_changes_nothing(make, reason, patching):
    sent, target = make()
    live = {"w": torch.zeros(100), "x": target.clone()}
    base = live if patching else None
    blob = tw.dumps({"w": torch.ones(100), "x": sent}, base=base)
    with fails("invalid_argument", f"'x'.*{reason}"):
        tw.loads(blob, base=base, into=live)
    assert not live["w"].any() and torch.equal(live["x"].to_dense(), target.to_dense())


def test_a_sparse_target_takes_its_own_indices_whatever_their_flag_or_dtype():
    assert round_trip(2 * coo(1, 2), into=coo(1, 2).coalesce()).to_dense().tolist() == [0, 2, 2]
    sent = (2 * torch.eye(2)).to_sparse_csr()
    narrow = [sent.crow_indices().int(), sent.col_indices().int()]
    target = torch.sparse_csr_tensor(*narrow, torch.ones(2), (2, 2))
    assert round_trip(sent, into=target).values().tolist() == [2, 2]


def test_indices_that_a_sparse_target_shares_are_never_written():
    indices = torch.tensor([[0, 1]])
    first, second = (torch.sparse_coo_tensor(indices, torch.zeros(2), (3,)) for _ in range(2))
    with fails("invalid_argument", "indices.*result.*load_state_dict"):
        round_trip(coo(1, 2), into=first)
    assert indices.tolist() == [[0, 1]] and not first.to_dense().any()
    round_trip([coo(0, 1), 2 * coo(0, 1)], into=[first, second])
    assert [each.to_dense().tolist() for each in (first, second)] == [[1, 1, 0], [2, 2, 0]]


def test_sparse_targets_that_share_values_refuse_ones_that_differ():
    target = coo(0, 1)
    with fails("invalid_argument", "shares memory"):
        round_trip([coo(0, 1), 2 * coo(0, 1)], into=[target, target.detach()])


def test_a_delta_for_a_sparse_model_says_that_it_has_no_base():
    live = {"w": torch.arange(9999.0), "x": coo(0, 1)}

    async def over_a_channel():
        left, right = map(tw.AsyncChannel.from_socket, socket.socketpair())
        await left.send(live, base=live)
        await right.receive(into=live, timeout=60)

    delta = tw.dumps(live, base=live)
    with fails("wrong_base", "'w'.*no base was given$"):
        tw.loads(delta, into=live)
    with fails("wrong_base", "'w'.*no base was given$"):
        asyncio.run(over_a_channel())
    with fails("wrong_base", "the base has no tensor 'w'"):
        tw.loads(delta, into=live, base={"x": live["x"]})


def test_a_broadcast_target_on_a_device_fails_a_patch_before_it_writes(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    live = {"w": torch.zeros(3), "x": torch.zeros(1).expand(3)}
    with fails("invalid_argument", "'x'.*broadcast"):
        round_trip({"w": torch.ones(3), "x": torch.ones(3)}, base=live, into=live)
    assert not live["w"].any()


def test_autograd_notices_that_a_target_has_changed():
    weights = torch.nn.Parameter(torch.ones(2))
    loss = weights.square().sum()
    round_trip([weights, torch.ones(1)], into=[weights], only="1")
    loss.backward(retain_graph=True)
    round_trip(torch.zeros(2), into=weights)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_delta_updates_a_live_model():
    model = torch.nn.Linear(256, 256)
    newer = copy.deepcopy(model)
    newer.weight.data[3, 4] += 1
    delta = tw.dumps(newer.state_dict(), base=model.state_dict())
    assert len(delta) < 2000
    tw.loads(delta, base=model.state_dict(), into=model.state_dict())
    assert torch.equal(model.weight, newer.weight)


@pytest.mark.parametrize("name", ["model.safetensors", "model.npz"])
def test_a_state_dict_converts_to_other_formats(tmp_path, name):
    state = make_model(0).state_dict(keep_vars=True)
    tw.save(tmp_path / name, state)
    back = tw.load(tmp_path / name, framework="torch")
    assert back.keys() == state.keys()
    assert all(torch.equal(back[key], state[key]) for key in state)


def test_frames_outlive_a_parameter_s_old_data():
    weights = torch.nn.Parameter(torch.ones(1_000_000))
    frames = tw.dump_frames(weights)
    weights.data = torch.zeros(1)
    assert tw.loads(frames).sum() == 1_000_000


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_data_loader_workers(tmp_path):
    tw.save(tmp_path / "t.tw", {str(i): torch.full((2**19,), float(i)) for i in range(4)})
    file = tw.open(tmp_path / "t.tw")
    file["0"]
    loader = torch.utils.data.DataLoader(
        list(file),
        batch_size=None,
        collate_fn=lambda name: round_trip(file[name])[-1].item(),
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert list(loader) == [0, 1, 2, 3]


def test_torch_can_be_imported_afterwards():
    assert run_python("import tensorwire, torch; print(torch.ones(1).item())") == "1.0"


def test_a_reader_without_torch_is_told_what_to_do(tmp_path):
    tw.save(tmp_path / "t.tw", {"w": torch.ones(1)})
    program = """
import sys, tensorwire as tw
print(tw.load(sys.argv[1], framework="numpy"), "torch" in sys.modules)
sys.modules["torch"] = None
try:
    tw.load(sys.argv[1])
except tw.Error as error:
    print(error)
"""
    assert run_python(program, tmp_path / "t.tw").splitlines() == [
        "{'w': array([1.], dtype=float32)} False",
        "tensor 'w': it needs torch; install that, or load with framework='numpy'",
    ]


DISTRIBUTED = """
import sys, torch, torch.distributed as dist, tensorwire as tw
rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
group = tw.Group.from_torch()
parts = group.all_to_all([{"w": torch.full((to + 1,), rank).bfloat16()} for to in range(2)])
rows = torch.tensor([[10 * rank], [10 * rank + 1]])
print([part["w"].tolist() for part in parts], group.all_to_all_tensor(rows).tolist())
try:
    group.all_to_all([{1} if rank else 0, 0])
except tw.Error as error:
    print("set is not" in str(error))
dist.destroy_process_group()
"""


def test_all_to_all_over_a_process_group(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ThreadPoolExecutor(2) as pool:
        printed = pool.map(lambda rank: run_python(DISTRIBUTED, rank, tmp_path / "store"), (0, 1))
    assert list(printed) == [
        "[[0.0], [1.0]] [[0], [10]]\nTrue",
        "[[0.0, 0.0], [1.0, 1.0]] [[1], [11]]\nTrue",
    ]
    with fails("invalid_argument", "init_process_group"):
        tw.Group.from_torch()
