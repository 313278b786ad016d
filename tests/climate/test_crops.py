import pytest

from cloche import InputError
from cloche.climate import crops


def test_every_limit_of_every_stage_names_its_source():
    assert set(crops.load_profiles()) == {"general", "tomato", "cucumber", "pepper", "strawberry", "grape", "lettuce"}
    for crop in crops.load_profiles().values():
        assert crop.stages or crop.name == "general"
        for profile in (crop, *crop.stages.values()):
            assert set(profile.titles) == {"en", "zh"}
            assert all(profile.sources[name] for name in profile.values)


def test_strawberry_humidity_follows_the_stage():
    aims = [crops.limits("strawberry", stage).rh_aim for stage in ("warming", "flowering", "fruiting")]
    assert aims == [(85, 90), (35, 45), (60, 70)]


def test_overrides_precede_the_stage_the_crop_and_the_general_profile():
    limits = crops.limits("Tomato", "flowering", dry=None, humid=92)
    assert (limits.cold, limits.heat, limits.humid_hours, limits.humid, limits.dry) == (15.5, 32, 8, 92, None)
    assert crops.limits("番茄", "开花期") == crops.limits("tomato", "flowering")


def test_chinese_aliases_find_their_crops():
    names = [crops.get_profile(name).name for name in ("西红柿", "青瓜", "青椒", "彩椒")]
    assert names == ["tomato", "cucumber", "pepper", "pepper"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"crop": "../crops/tomato"}, "Choose one of: cucumber"),
        ({"crop": "tomato", "stage": "old"}, "seedling, flowering"),
        ({"stage": "flowering"}, "Name a crop"),
        ({"heat": 90}, "°C"),
        ({"humid": 0.85}, "%"),
        ({"cold": float("nan")}, "cold cannot"),
        ({"cold": 30, "heat": 20}, "not below"),
        ({"leaf_offset": None}, "leaf_offset cannot"),
        ({"frost": 1}, "no limit called 'frost'"),
    ],
)
def test_wrong_limits_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        crops.limits(**arguments)


def test_a_growers_own_file_as_notepad_saves_it(tmp_path):
    path = tmp_path / "basil.toml"
    path.write_text(
        'name = "罗勒"\r\ncold = 12\r\ndry = "off"\r\n[stages.young]\r\nheat = 28\r\n', encoding="utf-8-sig"
    )
    profile = crops.read_profile(path)
    limits = profile.get_stage("young").build_limits()
    assert (profile.get_title("zh"), limits.cold, limits.heat, limits.dry, limits.humid) == ("罗勒", 12, 28, None, 85)


@pytest.mark.parametrize("text", ["cold = ", "cold = 'ten'", "colt = 3", "stages = 3", "[stages]\na = 1", "rh_aim = 4"])
def test_a_faulty_file_is_named(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml"):
        crops.read_profile(tmp_path / "mine.toml")
