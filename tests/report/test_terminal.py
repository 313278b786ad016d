from cloche.report import terminal


def test_markup_is_printed_literally_and_control_characters_are_removed(capsys):
    name = "[/red] :smile: [b]"
    terminal.print_view([name, terminal.build_table([name], [[name]], title=name), "\x1b[2J"])
    output = capsys.readouterr().out
    assert output.count(name) == 4
    assert "\x1b" not in output
