"""Column titles and JSON keys that name a role. In each list, an earlier title takes precedence."""

import re
from collections.abc import Iterable

_NUMBERED = "sentence{0} text{0} question{0} query{0} sent{0} s{0} q{0} #{0}string 文本{0} 句子{0}"

FIRST_TEXT = f"{_NUMBERED.format(1)} sentencea texta 文本a 句子a premise question query 问题".split()
TEXT = "text texts sentence review comment content message 文本 句子 评论 内容 评价".split()
SECOND_TEXT = f"{_NUMBERED.format(2)} sentenceb textb 文本b 句子b hypothesis".split()
DEFINITE_LABEL = "goldlabel label labels 标签".split()
LABEL = DEFINITE_LABEL + "class category sentiment target y 类别 分类 情感".split()
SCORE = "score similarity similarityscore 相似度 分数".split()
INDEX = "id idx index no # unnamed:0 indexlevel0 split 序号 编号".split()
METADATA = "length count date time year price author user username 长度 字数 日期 时间 作者".split()
NOT_TEXT_SUFFIXES = ("name", "url", "link", "date", "time", "createdat", "姓名", "链接")
NOTES = "note notes comment comments remark remarks explanation reason rationale 备注 说明 理由".split()
WORD = "word words token tokens form char chars 词 词语 字".split()
TAG = "tag tags label labels nertags nertag ner ne entity bio iob 标签 upos pos postags 词性".split()

MAX_TITLE_ROWS = 4  # a table's header must be within this many rows of the top


def normalize_title(title: str) -> str:
    """Return `title` in lower case, without whitespace or underscores."""
    return re.sub(r"[\s_]", "", title).lower()


def find_title(cells: Iterable[str], known_titles: list[str]) -> int | None:
    """Return the index of the cell that matches the earliest of `known_titles`."""
    normalized = [normalize_title(cell) for cell in cells]
    return next((normalized.index(title) for title in known_titles if title in normalized), None)


def is_table_header(cells: list[str]) -> bool:
    """Return whether `cells` name both a text column and a label column."""
    return find_title(cells, FIRST_TEXT + TEXT) is not None and find_title(cells, LABEL + SCORE) is not None
