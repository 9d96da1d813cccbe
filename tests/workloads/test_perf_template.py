import pytest

from schedleak.workloads.errors import InputError
from schedleak.workloads.perf.template import Template

VARIABLES = {"Index": 23, "Count": 7, "size": "2.5", "on": True, "zone": {"name": "a"}, "big": "x" * 2000}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("8{{ mod .Index 12 }}", "811"),
        ("{{ div 30000 .Count }}Mi", "4285Mi"),
        ("{{div -7 2}} {{mod -7 2}} {{Mod 7.9 2.9}}", "-3 -1 1"),
        ("{{AddInt 1 2 .size}} {{AddFloat 1 2 .size}}", "5 5.5"),
        ("{{MultiplyInt 3 .size}} {{MultiplyFloat 4 .size 100}}", "7 1000"),
        ("{{SubtractInt 1 .size}} {{SubtractFloat 1 .size}}", "-1 -1.5"),
        ("{{DivideInt .Index 4}} {{DivideFloat .Index 4}}", "5 5.75"),
        ('{{AddInt (MultiplyInt .Count 2) "1"}} {{.Count | SubtractInt 10}}', "15 3"),
        ("a \n{{- .on -}}\n b{{/* gone */}} {{$.zone.name}}", "atrueb a"),
        ("{a: {b: 1}}", "{a: {b: 1}}"),
    ],
)
def test_substitution(text, result):
    assert Template(text, "t").render(VARIABLES) == result


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("{{ .index }}", "unknown template variable 'index'. Did you mean 'Index'"),
        ("{{ .Index.__class__ }}", "unknown template variable '__class__'"),
        ("{{ __import__('os') }}", "unknown template function '__import__'"),
        ("{{ 7*7 }}", "unknown template function '7\\*7'"),
        ("{{ if .on }}", "the Go template construct 'if' is not supported"),
        ("{{ div 1 0 }}", "div divides by zero"),
        ("{{ div 1 }}", "div takes 2 arguments, not 1"),
        ('{{ AddInt "a" }}', "AddInt needs numbers"),
        ('{{ AddFloat "inf" }}', "AddFloat needs numbers"),
        ("{{ .zone }}", "only text, numbers"),
        ("{{ }}", "an action holds one value"),
        ("{{ (1 }}", "'\\(' is never closed"),
        ("{{ .Index", "'{{' is never closed"),
        ("{{" + "(" * 5000 + "}}", "an action has more than the limit"),
        ("{{.big}}" * 600, "expands past the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_are_named_with_their_line(action, message):
    with pytest.raises(InputError, match=f"t:3: {message}"):
        Template("a: {{ 1\n}}\nb: " + action, "t").render(VARIABLES)
