import re
import string
import tomllib

from benchmarks.harness import ROOT
from components.locales import get_translator


def flatten_locale(language):
    return {
        f"{name}.{key}": text
        for name, entries in get_translator(language).sections.items()
        for key, text in entries.items()
    }


def test_both_locales_have_the_same_keys_and_placeholders():
    def get_placeholders(language):
        parse = string.Formatter().parse
        return {
            key: {(f, spec) for _, f, spec, _ in parse(text) if f and "|" not in spec}
            for key, text in flatten_locale(language).items()
        }

    assert get_placeholders("en") == get_placeholders("zh")


def test_each_section_is_defined_once_and_in_the_same_file_for_both_languages():
    def list_sections(language):
        files = (ROOT / "components/locales" / language).glob("*.toml")
        return sorted((name, file.stem) for file in files for name in tomllib.loads(file.read_text("utf-8")))

    sections = list_sections("zh")
    assert len(dict(sections)) == len(sections)
    assert sections == sorted([*list_sections("en"), ("error", "errors")])


def test_every_literal_key_in_the_code_exists():
    patterns = {
        r'\bt\(\s*"([\w.]+)"': "",
        r'InputError\(\s*"(\w+)"': "error.",
        r'\btranslate\("(\w+)"': "widget.",
    }
    files = [
        f for top in ("bertlab", "components") for f in (ROOT / top).rglob("*") if f.suffix in (".py", ".js")
    ]
    used = {
        prefix + key
        for file in files
        for pattern, prefix in patterns.items()
        for key in re.findall(pattern, file.read_text("utf-8"))
    }
    assert len(used) > 100
    assert used - flatten_locale("en").keys() == set()
