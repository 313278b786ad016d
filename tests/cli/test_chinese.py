"""With `--lang zh`, the command line shows no English but names that the user types."""

import io
import os
import re
import shlex

import pytest
from rich.cells import cell_len
from rich.console import Console
from typer.testing import CliRunner

from cloche import InputError
from cloche.cli.app import app
from cloche.cli.messages import MessagePrinter
from cloche.cli.options import help as help_module
from cloche.messages import Message
from cloche.progress import show_progress, track_progress
from tests.cli.commands import run_command, run_failing_command

COMMANDS = ["", *(entry.callback.__name__ for entry in app.registered_commands)]


def render_error(command_line):
    """Return the error of `command_line` as the program prints it."""
    printer = MessagePrinter()
    with pytest.raises(InputError) as raised:
        CliRunner().invoke(app, shlex.split(command_line), obj=printer, prog_name="cloche", catch_exceptions=False)
    return printer.format_message(raised.value)


def test_every_help_text_has_a_translation_and_every_translation_is_used(monkeypatch):
    translations, requested = help_module.load_translations("zh"), set()

    class RecordingTranslations:
        def get(self, text, default):
            requested.add(text)
            return default

    monkeypatch.setattr(help_module, "load_translations", lambda language: RecordingTranslations())
    for command in COMMANDS:
        run_command(command, "--help")
    # To fix a failure, edit messages/help/zh.toml.
    assert requested - {"en|zh"} == translations.keys()
    assert [text for text in translations.values() if not re.search(r"[一-鿿：]", text)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_chinese_fits_the_terminal_and_lists_the_same_flags(command):
    chinese, english = run_command(command, "--help", "--lang", "zh"), run_command(command, "--help")
    assert chinese.startswith("用法：")
    assert not re.search(r"\b(the|a|or|of|to|default)\b ", chinese)
    assert max(map(cell_len, chinese.splitlines())) <= 80
    assert not re.search(r"^ *[，。、；：）]", chinese, re.MULTILINE)
    flag_pattern = re.compile(r"^  (?:-o, )?(--[a-z-]+)", re.MULTILINE)
    assert flag_pattern.findall(chinese) == flag_pattern.findall(english) != []


def test_wrapping_loses_no_character():
    for text in [*help_module.load_translations("zh"), *help_module.load_translations("zh").values()]:
        assert "".join(help_module._wrap_text(text, 20)).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("--lang zh --help", "用法："),
        ("--lang zh forecast --help", "用法："),
        ("--lang=zh serve --help", "用法："),
        ("backup --lang zh --help", "用法："),
        ("--lang zh forecast --help --lang en", "Usage:"),
        ("forecast --help -- --lang zh", "Usage:"),
    ],
)
def test_language_is_read_wherever_it_is_typed(command_line, expected):
    assert run_command(command_line).startswith(expected)


def test_program_without_a_command_shows_its_help_and_fails():
    result = CliRunner().invoke(app, ["--lang", "zh"])
    assert result.exit_code == 2
    assert "命令：" in result.stderr


def test_language_before_the_command_reaches_its_output(log, tmp_path):
    log.tail(300).to_csv(tmp_path / "log.csv")
    output = run_command("--lang zh inspect", tmp_path / "log.csv")
    assert output == run_command("inspect --lang zh", tmp_path / "log.csv")
    assert output != run_command("inspect", tmp_path / "log.csv")


@pytest.mark.parametrize(("options", "expected"), [("", "zh"), ("--lang en", "en")])
def test_language_of_serve_overrides_its_configuration_only_when_given(options, expected, tmp_path, monkeypatch):
    (tmp_path / "cloche.toml").write_text('language = "zh"')
    configs = []
    monkeypatch.setattr("cloche.cli.serve.run_server", lambda directory, config, host, port: configs.append(config))
    run_command(f"serve {options} --data", tmp_path)
    assert [config.language for config in configs] == [expected]


@pytest.mark.parametrize(
    ("command_line", "english", "chinese"),
    [
        ("forcast", "There is no command 'forcast'. Did you mean forecast?", "没有 'forcast' 这个命令。是不是想输入"),
        ("-x", "There is no option -x. See `cloche --help`.", "没有 -x 这个选项。用法见 `cloche --help --lang zh`。"),
        ("inspect a.csv --encodng gbk", "There is no option --encodng. Did you mean --encoding", "没有 --encodng"),
        ("forecast", "LOG is missing. See `cloche forecast --help`.", "缺少必填项：记录文件。"),
        ("train a.csv", "--out is missing.", "缺少必填项：--out。"),
        ("forecast a.csv --crop", "--crop needs a value.", "--crop 后面缺少取值。"),
        ("forecast a.csv --fahrenheit=1", "--fahrenheit takes no value.", "--fahrenheit 不带取值。"),
        ("forecast a.csv --level x", "--level cannot be 'x'. Input should be a valid number.", "'x'：应为数字。"),
        ("serve --port 70000", "less than or equal to 65535.", "--port 不能是 '70000'：不能大于 65535。"),
        ("backup a b", "There are too many arguments: b.", "参数多余：b。"),
        ("inspect absent.csv", "No such file or directory", "无法打开 absent.csv：文件或目录不存在。"),
        ("forecast a.csv --crop 西瓜", "Choose one of: cucumber, general, grape", "可选：黄瓜、"),
        ("forecast a.csv --crop 番茄 --stage x", "Its stages are: seedling, flowering", "生育期有：苗期、开花期"),
        ("study gwo-lstm a.csv --set iterations=x", "iterations=x. Input should be", "iterations=x：应为整数。"),
    ],
)
def test_usage_error_is_worded_in_each_language(command_line, english, chinese):
    assert english in render_error(command_line)
    assert chinese in render_error(f"--lang zh {command_line}")


def test_unknown_language_lists_the_languages():
    assert "'en', 'zh'" in run_failing_command("forecast a.csv --lang cn")


def test_unreadable_file_is_reported_in_chinese(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").touch()
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # The permission bits do not restrict root.
    assert "'log.csv'：没有权限。" in render_error("inspect log.csv --lang zh")


def test_progress_label_follows_the_language_and_is_not_markup():
    output = io.StringIO()
    with show_progress(Console(file=output, force_terminal=True), lambda label: label.format("zh")):
        assert list(track_progress([1, 2], Message("progress.forecasting", name="[/a].cloche"))) == [1, 2]
    assert "正在用 [/a].cloche 预报" in output.getvalue()
