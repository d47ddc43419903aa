import json
from pathlib import Path

import pytest
import torch
from torch import nn

import profiler
from tests.profiler.helpers import Net, fc, quietly

pytestmark = pytest.mark.filterwarnings("error")


def report(width=8, batch=1, *, extra=None, **options):
    parts = {"stem": fc(), "body": nn.Sequential(nn.Linear(16, width), nn.ReLU())}
    if extra:
        parts[extra] = nn.Sequential(nn.Linear(width, 2, bias=False))

    def forward(self, x):
        for name in parts:
            x = getattr(self, name)(x)
        return x

    return profiler.profile(Net(forward, **parts), input_size=(batch, 16), **options)


def lines(change):
    return {line.split()[0]: " ".join(line.split()[1:]) for line in str(change).splitlines() if line}


def test_every_figure_is_after_less_before():
    before, after = report(8), report(12)
    change = profiler.diff(before, after)
    assert (change.macs, change.flops, change.other_flops, change.activations) == (4 * 16, 4 * 32, 4, 4)
    assert (change.params, change.trainable_params, change.memory_bytes) == (4 * 17, 4 * 17, 4 * (4 * 17 + 2 * 4))
    assert change.intensity == after.intensity - before.intensity
    macs = {name: part.macs for name, part in change.by_module().items()}
    assert macs == {"": 64, "stem": 0, "body": 64, "body.0": 64, "body.1": 0}
    saved = json.loads(json.dumps(change.to_dict()))
    assert (saved["macs"], saved["before"]["macs"], [*saved["modules"]]) == (64, 384, ["body", "body.0", "body.1"])
    assert profiler.diff(after, before).macs == -64


def test_the_table_lists_only_what_changed():
    change = profiler.diff(report(8, extra="old"), report(12, extra="new|<b>"))
    shown = lines(change)
    assert shown["body.0"].startswith("+68 (+50.0%) +64 (+50.0%)")
    assert shown["old"].startswith("-16 (-100.0%)") and shown["old"].endswith("removed")
    assert shown["new|<b>"].startswith("+24 +24") and shown["new|<b>"].endswith("added")
    assert not {"stem", "old.0"} & shown.keys()
    assert "body.0" not in change.table(1)
    assert r"| new\|\<b\> | +24 |" in change.to_markdown()
    assert "Nothing changed" in str(profiler.diff(report(), report()))


def test_freezing_changes_only_the_trainable_parameters():
    model = nn.Sequential(fc(), fc())
    before = profiler.profile(model, input_size=(1, 16))
    model[0].requires_grad_(False)
    change = profiler.diff(before, profiler.profile(model, input_size=(1, 16)))
    assert (change.params, change.trainable_params, lines(change)["0"]) == (0, -256, "-256 (-100.0%)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_side_may_be_a_file(tmp_path, encoding):
    path = tmp_path / "before.json"
    path.write_text(report(8).to_json(), encoding=encoding)
    assert profiler.diff(path, report(12)).table() == profiler.diff(report(8), report(12)).table()
    profiler.compare(fc, input_size=(16,), json=path)
    assert profiler.diff(str(path), report(8)).macs == 16 * 8


def test_a_model_equals_its_own_file_with_modules_that_never_run(tmp_path):
    same = profiler.profile(Net(lambda self, x: self.used(x), used=fc(), idle=fc()), input_size=(1, 16))
    same.to_json(tmp_path / "same.json")
    assert "Nothing changed: 256 MACs and 512 parameters" in str(profiler.diff(tmp_path / "same.json", same))


@pytest.mark.parametrize("name", ["profiler_v1_report.json", "profiler_v1_command.json"])
def test_files_of_version_0_1_0(name):
    after = profiler.profile(nn.Sequential(nn.Conv2d(4, 6, 3), nn.ReLU()), input_size=(1, 4, 10, 10))
    change = profiler.diff(Path(__file__).parents[1] / "fixtures" / name, after)  # it had 8 channels
    assert (change.macs, change.by_module()["0"].params, change.trainable_params) == (-2 * 36 * 64, -2 * 37, None)


def test_unlike_sides_are_never_silent(tmp_path):
    report(train=True).to_json(tmp_path / "step.json")
    for before, after, message in (
        (report(), report(train=True), "a forward before and a training step after"),
        (tmp_path / "step.json", report(), "a training step before and a forward after"),
        (report(batch=1), report(batch=4), "batch size is 1 before and 4 after"),
    ):
        with pytest.warns(UserWarning, match=message):
            assert message in str(profiler.diff(before, after))


def test_uncounted_work_is_named():
    fourier = quietly(profiler.profile, Net(lambda _, x: torch.fft.fft(x)), input_size=(1, 16))
    assert "NOT COUNTED before: aten.fft_fft x 1" in str(profiler.diff(fourier, report()))
    assert "NOT COUNTED after: aten.fft_fft x 1" in str(profiler.diff(report(), fourier))


def test_bad_sides(tmp_path):
    with pytest.raises(TypeError, match="Report or the path"):
        profiler.diff(fc(), report())
    profiler.compare(fc, input_size=(16,), batch=[1, 2], json=tmp_path / "two.json")
    with pytest.raises(ValueError, match="has 2 rows"):
        profiler.diff(tmp_path / "two.json", report())
    (tmp_path / "cut.json").write_text(report().to_json().replace('"flops"', '"flop"'))
    with pytest.raises(ValueError, match=r"cut\.json.*flops"):
        profiler.diff(tmp_path / "cut.json", report())


@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
@pytest.mark.parametrize("as_file", [False, True])
def test_folding_batchnorms_adds_no_cost(as_file, autocast, tmp_path):
    blocks = [nn.Sequential(nn.Conv2d(4, 4, 3, bias=bias), nn.BatchNorm2d(4), nn.ReLU()) for bias in (False, True)]
    model, x = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(64, 9, False), nn.BatchNorm1d(9)), torch.ones(2, 4, 8, 8)
    sides = [profiler.profile(form, x, autocast=autocast) for form in (model, profiler.fold_batchnorm(model, x))]
    assert sides[1].flops - sides[0].flops == 2 * 4 * 6 * 6 + 2 * 9
    if as_file:
        sides[0].to_json(tmp_path / "before.json")
        sides[0] = tmp_path / "before.json"
    for change in (profiler.diff(*sides), profiler.diff(*reversed(sides))):
        assert {(part.flops, part.memory_bytes) for part in change.by_module().values()} == {(0, 0)}
    assert profiler.diff(*sides).params == (4 + 9) - 2 * (4 + 4 + 9)


def test_a_bias_that_no_folding_gave_is_a_change():
    plain, biased = (nn.Sequential(nn.Linear(16, 4, bias), nn.BatchNorm1d(4)) for bias in (False, True))
    change = profiler.diff(*(profiler.profile(model, torch.ones(2, 16)) for model in (plain, biased)))
    assert (change.flops, change.weight_bytes) == (8, 16)


def test_a_file_without_masked_macs_shows_no_change_in_them(tmp_path):
    model = Net(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True))
    now = profiler.profile(model, torch.ones(1, 4, 2))
    old = now.to_dict()
    del old["masked_macs"], old["layers"][0]["masked_macs"]
    for content in (old, now.to_dict()):
        (tmp_path / "before.json").write_text(json.dumps(content))
        assert profiler.diff(tmp_path / "before.json", now).status == "unchanged"
